//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func TestKustomize(t *testing.T) {
	const plain service = "e2e-plain"
	claimCluster(t)
	kubectl(t, "apply", "--kustomize", withImage(t, "config/default"))
	kubectl(t, "rollout", "status", "--namespace", systemNamespace, "deployment/nacos-registrar", "--timeout", "3m")
	server := testenv.NewServer("default", nacosURL)
	if nacosUsername != "" {
		server.Spec.Auth = &v1alpha1.SecretSource{SecretRef: v1alpha1.SecretReference{Name: loginSecret}}
	}
	check(t, api.Create(t.Context(), server))
	plain.cover(t)
	plain.start(t, 2)

	renderedHookChangesNothing(t, plain)
	checkCleanUp := prepareCleanUp(t, plain)
	kubectl(t, "apply", "--kustomize", withImage(t, "config/uninstall"))
	kubectl(t, "wait", "--namespace", systemNamespace, "job/nacos-registrar-cleanup", "--for", "condition=Complete", "--timeout", "3m")
	checkCleanUp()
	kubectl(t, "delete", "--kustomize", "config/uninstall")
	kubectl(t, "delete", "--kustomize", "config/default", "--ignore-not-found", "--wait=false")
}

// withImage returns the folder, or an overlay of it when the image is not the default one.
func withImage(t *testing.T, folder string) string {
	t.Helper()
	if controllerImage == "" {
		return folder
	}
	overlay := t.TempDir()
	base, err := filepath.Rel(overlay, filepath.Join(testenv.Root(), folder))
	check(t, err)
	repository, tag := splitControllerImage()
	kustomization := fmt.Appendf(nil, "resources: [%q]\nimages: [{name: nacos-registrar, newName: %q, newTag: %q}]\n", base, repository, tag)
	check(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), kustomization, 0o600))
	return overlay
}
