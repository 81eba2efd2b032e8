package plugin_test

import (
	"strings"
	"testing"

	"nacos-registrar.dev/nacos-registrar/internal/plugin"
)

func TestWrongUsageGetsOneLine(t *testing.T) {
	s := newScene(t)
	for args, complaint := range map[string]string{
		"explian a":              "did you mean explain?",
		"explain":                "name one pod",
		"explain a b":            "name one pod",
		"explain deployment/a":   "not the name of a pod",
		"explain a -o xml":       "choose one of json, yaml, wide",
		"explain a --context no": `"no"`,
		"status extra":           `unexpected argument "extra"`,
		"status -l a=(":          "--selector",
		"recover":                "name pods, or give -l SELECTOR, or --all",
		"recover a --all":        "in one way",
		"recover a -A":           "-n instead of -A",
		"suspend a --timeout=0":  "--timeout must be above zero",
		"suspend absent":         `pods "absent" not found`,
	} {
		s.run(strings.Fields(args)...).wantError(t, complaint)
	}
}

func TestCompletion(t *testing.T) {
	s := newScene(t)
	s.Pod("orders-0")
	s.Pod("orders-1")
	s.Pod("web-0")
	s.deployment("orders")
	for line, want := range map[string]string{
		"ex":                        "explain",
		"explain ord":               "orders-0 orders-1",
		"explain web-0 ":            "",
		"recover orders-0 ":         "orders-1 web-0",
		"status -o ":                "json yaml wide",
		"status -n " + s.Name:       s.Name,
		"status --context ":         "envtest",
		"init d":                    "daemonset/ deployment/",
		"init deploy/":              "deploy/orders",
		"init --self-registration ": "None Replace Supervise",
		"init deploy/a --recovery ": "Automatic Manual",
	} {
		words := append([]string{"--kubeconfig", s.kubeconfig, "-n", s.Name}, strings.Split(line, " ")...)
		for _, program := range [][]string{{"kubectl-nacos", "__complete"}, {"/usr/local/bin/kubectl_complete-nacos"}} {
			var offers []string
			for offer := range strings.Lines(run(t, append(program, words...)...).want(t, plugin.ExitYes).out) {
				if !strings.HasPrefix(offer, ":") {
					offers = append(offers, strings.Fields(offer)[0])
				}
			}
			if got := strings.Join(offers, " "); got != want {
				t.Errorf("%s completes %q with %q, want %q", program[0], line, got, want)
			}
		}
	}
	run(t, "kubectl-nacos", "completion", "bash").want(t, plugin.ExitYes, "-F __start_kubectl-nacos kubectl-nacos")
}
