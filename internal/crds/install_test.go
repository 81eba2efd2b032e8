package crds_test

import (
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"nacos-registrar.dev/nacos-registrar/config"
	"nacos-registrar.dev/nacos-registrar/internal/crds"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func TestInstallCreatesAndUpgrades(t *testing.T) {
	cluster, err := testenv.StartCluster(func(env *envtest.Environment) { env.CRDDirectoryPaths = nil })
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Stop() //nolint:errcheck // The test is over.
	kubectl := func(args ...string) string {
		t.Helper()
		output, err := cluster.Kubectl(t.Context(), "", args...)
		if err != nil {
			t.Fatalf("kubectl %v: %v\n%s", args, err, output)
		}
		return output
	}
	install := func() {
		t.Helper()
		if err := crds.Install(t.Context(), cluster.Config); err != nil {
			t.Fatal(err)
		}
	}

	install()
	if output := kubectl("diff", "--server-side", "--filename", filepath.Join("config", "crd")); output != "" {
		t.Fatalf("the installed CRDs differ from config/crd:\n%s", output)
	}
	kubectl("apply", "--filename", filepath.Join("config", "samples", "registrationpolicy.yaml"))

	// An older version, installed by another tool: it lacks one field and has one that is gone.
	const policies = "crd/registrationpolicies.nacos-registrar.dev"
	const fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/"
	want := kubectl("get", policies, "--output", "jsonpath={.spec}")
	kubectl("patch", policies, "--type", "json", "--patch",
		`[{"op":"move","from":"`+fields+`metadataFrom","path":"`+fields+`retired"}]`)
	kubectl("label", policies, "owner=platform")

	install()
	if got := kubectl("get", policies, "--output", "jsonpath={.spec}"); got != want {
		t.Errorf("the upgrade left this schema:\n%s", got)
	}
	if labels := kubectl("get", policies, "--output", "jsonpath={.metadata.labels}"); !strings.Contains(labels, "platform") {
		t.Errorf("the upgrade dropped a label that is not ours: %s", labels)
	}
	kubectl("get", "registrationpolicy/payments")

	// Helm 4 installs a later version of the chart over these.
	manifest, err := config.CRDs.ReadFile("crd/nacos-registrar.dev_registrationpolicies.yaml")
	if err != nil {
		t.Fatal(err)
	}
	later := strings.Replace(string(manifest), "name: Matched", "name: Selected", 1)
	if output, err := cluster.Kubectl(t.Context(), later, "apply", "--server-side", "--field-manager", "helm", "--filename", "-"); err != nil {
		t.Errorf("Helm could not apply a later version: %s", output)
	}
}
