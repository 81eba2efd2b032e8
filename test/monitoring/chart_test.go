//go:build nacos

package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// tool runs a pinned program, and returns what it printed.
func tool(t *testing.T, name, stdin string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), must(testenv.Tool(name))(t), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", name, args, err, output, &complaints)
	}
	return string(output)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(testenv.Root(), path)))(t))
}

type manifest struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Spec     json.RawMessage
	Data     map[string]string
}

// render returns the chart's objects by kind and name, for a release named nacos-registrar.
func render(t *testing.T, values ...string) map[string]manifest {
	t.Helper()
	args := []string{"template", "nacos-registrar", filepath.Join(testenv.Root(), "charts", "nacos-registrar")}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	objects := map[string]manifest{}
	for document := range strings.SplitSeq(tool(t, "helm", "", args...), "\n---\n") {
		object := decode[manifest](t, []byte(document))
		objects[object.Kind+"/"+object.Metadata.Name] = object
	}
	return objects
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := yaml.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

const (
	monitorKey   = "ServiceMonitor/nacos-registrar"
	rulesKey     = "PrometheusRule/nacos-registrar"
	dashboardKey = "ConfigMap/nacos-registrar-dashboard"
)

var everything = []string{"metrics.serviceMonitor.enabled=true", "metrics.prometheusRule.enabled=true", "metrics.dashboard.enabled=true"}

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func rulesOf(t *testing.T, chart map[string]manifest) (rules []rule) {
	t.Helper()
	for _, group := range decode[struct{ Groups []struct{ Rules []rule } }](t, chart[rulesKey].Spec).Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("the chart has no rules")
	}
	return rules
}

func TestMonitoringIsOptionalAndTakesLabels(t *testing.T) {
	plain := render(t)
	full := render(t, append(everything,
		"metrics.serviceMonitor.labels.release=x", "metrics.prometheusRule.labels.release=x", "metrics.dashboard.labels.release=x")...)
	for _, key := range []string{monitorKey, rulesKey, dashboardKey} {
		if _, present := plain[key]; present {
			t.Errorf("%s is there by default", key)
		}
		if got := full[key].Metadata.Labels; got["release"] != "x" || got["app.kubernetes.io/name"] != "nacos-registrar" {
			t.Errorf("%s has the labels %v", key, got)
		}
	}
	if got := full[dashboardKey].Metadata.Labels; got["grafana_dashboard"] != "1" {
		t.Errorf("Grafana would not find a dashboard labelled %v", got)
	}
}

func TestTheServiceMonitorSelectsOnlyTheMetricsPort(t *testing.T) {
	chart := render(t, append(everything, "metrics.serviceMonitor.interval=7s", "watch.enabled=true", "watch.insecure=true")...)
	monitor := decode[struct {
		Selector  metav1.LabelSelector
		Endpoints []struct{ Port, Interval string }
	}](t, chart[monitorKey].Spec)
	selector := must(metav1.LabelSelectorAsSelector(&monitor.Selector))(t)
	var ports []string
	for _, object := range chart {
		if object.Kind == "Service" && selector.Matches(labels.Set(object.Metadata.Labels)) {
			ports = append(ports, decode[corev1.ServiceSpec](t, object.Spec).Ports[0].Name)
		}
	}
	if endpoint := monitor.Endpoints[0]; !slices.Equal(ports, []string{endpoint.Port}) || endpoint.Interval != "7s" {
		t.Errorf("the monitor asks for %+v of Services with the ports %v", endpoint, ports)
	}
}

func TestPromtoolPassesTheRulesAndTheirUnitTests(t *testing.T) {
	chart := render(t, everything...)
	rendered := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rendered, chart[rulesKey].Spec, 0o600); err != nil {
		t.Fatal(err)
	}
	tool(t, "promtool", "", "check", "rules", rendered)
	tool(t, "promtool", "", "test", "rules", "testdata/rules_test.yaml")

	unitTests := readFile(t, "test/monitoring/testdata/rules_test.yaml")
	for _, rule := range rulesOf(t, chart) {
		if !strings.Contains(unitTests, `alertname="`+rule.Alert+`"`) {
			t.Errorf("no unit test makes %s fire", rule.Alert)
		}
	}
}

func TestTheTroubleshootingPageCoversEveryAlertAndReason(t *testing.T) {
	const path = "docs/troubleshooting.md"
	page := readFile(t, path)
	for _, rule := range rulesOf(t, render(t, everything...)) {
		if link, want := rule.Annotations["runbook_url"], path+"#"+strings.ToLower(rule.Alert); link != want {
			t.Errorf("%s links to %q, want %q", rule.Alert, link, want)
		}
		if !strings.Contains(page, "\n### "+rule.Alert+"\n") {
			t.Errorf("%s has no section %s", path, rule.Alert)
		}
	}
	for _, reason := range slices.Concat(v1alpha1.WaitingReasons(), v1alpha1.TerminatedReasons()) {
		if !strings.Contains(page, "`"+reason+"`") {
			t.Errorf("%s does not explain %s", path, reason)
		}
	}
}
