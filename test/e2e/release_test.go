//go:build e2e

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

// TestReleaseFiles installs from a copy of what `make dist` builds, and lists a pod with the plugin in it.
func TestReleaseFiles(t *testing.T) {
	files := t.TempDir()
	check(t, os.CopyFS(files, os.DirFS(distFolder)))
	workFolder = files
	t.Cleanup(func() { workFolder = present.root })
	verifyChecksums(t, files)
	plugin, err := unpackPlugin(files, t.TempDir())
	check(t, err)
	charts, err := filepath.Glob(filepath.Join(files, "nacos-registrar-*.tgz"))
	if err != nil || len(charts) != 1 {
		t.Fatalf("the charts are %v (%v)", charts, err)
	}
	listPod := func(t *testing.T, s service) {
		t.Helper()
		awaitServer(t)
		check(t, api.Create(t.Context(), s.deploymentOf(0, s.podSpec("/", "provider"))))
		policy, err := run(plugin, "init", s.deployment(), "--namespace", appNamespace, "--service", string(s))
		file := filepath.Join(t.TempDir(), "policy.yaml")
		check(t, errors.Join(err, os.WriteFile(file, []byte(policy), 0o600)))
		kubectl(t, "apply", "--filename", file)
		kubectl(t, "patch", "--filename", file, "--type", "merge", "--patch", `{"spec":{"drain":"1s"}}`) // The test's end waits for it.
		s.awaitInjection(t, true)
		s.scale(t, 1)
		check(t, api.Create(t.Context(), s.callerPod()))
		s.settle(t)
	}

	t.Run("the chart with Helm 3 and the values for managed clouds", func(t *testing.T) {
		claimCluster(t)
		if readme, err := exec.Command(helm3Path, "show", "readme", charts[0]).Output(); err != nil || !strings.Contains(string(readme), "helm install") {
			t.Errorf("the chart's README is %q (%v)", readme, err)
		}
		kubectl(t, "label", "namespace", systemNamespace, "pod-security.kubernetes.io/enforce-")
		check(t, helm(helm3Path, append([]string{"install", release, charts[0], "--set",
			"hostNetwork=true,replicaCount=1,metrics.port=29080,healthPort=29081,webhook.port=29443,priorityClassName=system-cluster-critical",
		}, nacosValues()...)...))
		listPod(t, "e2e-packaged")
		check(t, helm(helm3Path, "uninstall", release))
	})

	t.Run("install.yaml", func(t *testing.T) {
		const s service = "e2e-plain"
		claimCluster(t)
		kubectl(t, "apply", "--filename", filepath.Join(files, "install.yaml"))
		awaitController(t)
		createServer(t)
		listPod(t, s)
		kubectl(t, "apply", "--filename", filepath.Join(files, "uninstall.yaml"))
		awaitCleanUpJob(t)
		testenv.Eventually(t, func() error { return s.lists(t, string(s), nil) })
		for _, file := range []string{"uninstall.yaml", "install.yaml"} {
			kubectl(t, "delete", "--filename", filepath.Join(files, file), "--ignore-not-found", "--wait=false")
		}
	})
}

func verifyChecksums(t *testing.T, folder string) {
	t.Helper()
	files, err := os.ReadDir(folder)
	check(t, err)
	checksums, err := os.ReadFile(filepath.Join(folder, "checksums.txt"))
	check(t, err)
	krew, err := os.ReadFile(filepath.Join(folder, "nacos.yaml"))
	check(t, err)
	for _, file := range files {
		contents, err := os.ReadFile(filepath.Join(folder, file.Name()))
		check(t, err)
		sum := fmt.Sprintf("%x", sha256.Sum256(contents))
		if file.Name() != "checksums.txt" && !strings.Contains(string(checksums), sum+"  "+file.Name()+"\n") {
			t.Errorf("checksums.txt lacks %s %s", sum, file.Name())
		}
		if strings.HasPrefix(file.Name(), "kubectl-nacos-") && !strings.Contains(string(krew), "sha256: "+sum) {
			t.Errorf("the krew manifest lacks %s %s", sum, file.Name())
		}
	}
}
