// Package gitops runs the health checks in examples/gitops: Argo CD's on the Lua interpreter that it embeds,
// and Flux's on its own evaluator. It is a module of its own, so that neither is a dependency of the controller.
package gitops

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/runtime/cel"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/yaml"
)

func object(observed int, ready, reason string) string {
	return fmt.Sprintf(`{"kind":"K","metadata":{"generation":2},"status":{"observedGeneration":%d,"conditions":[
		{"type":"Protected","status":"True"},{"type":"Ready","status":%q,"reason":%q,"message":"why"}]}}`, observed, ready, reason)
}

// health has what Argo CD should say of each object. Flux should pass just the healthy ones.
var health = map[string]string{
	`{"kind":"K","metadata":{"generation":1}}`: "Progressing",
	object(1, "True", "PolicyActive"):          "Progressing",
	object(2, "Unknown", "Checking"):           "Progressing",
	object(2, "False", "ContainersNotReady"):   "Progressing",
	object(2, "False", "Suspended"):            "Suspended",
	object(2, "False", "ServerUnreachable"):    "Degraded",
	object(2, "True", "PolicyActive"):          "Healthy",
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lastDocument reads the end of a recipe.
func lastDocument[T any](t *testing.T, file string) (document T) {
	t.Helper()
	text, err := os.ReadFile("../../examples/gitops/" + file)
	check(t, err)
	documents := strings.Split(string(text), "\n---\n")
	check(t, yaml.Unmarshal([]byte(documents[len(documents)-1]), &document))
	return document
}

func TestArgoCD(t *testing.T) {
	scripts := lastDocument[struct{ Data map[string]string }](t, "argocd/health.yaml").Data
	crds, err := os.ReadDir("../../config/crd")
	if check(t, err); len(scripts) != len(crds) {
		t.Fatalf("there are %d checks for %d kinds", len(scripts), len(crds))
	}
	for key, script := range scripts {
		for text, want := range health {
			// Argo CD opens few libraries for a check.
			state := lua.NewState(lua.Options{SkipOpenLibs: true})
			lua.OpenBase(state)
			value, err := luajson.Decode(state, []byte(text))
			check(t, err)
			state.SetGlobal("obj", value)
			check(t, state.DoString(script))
			if got := state.GetField(state.Get(-1), "status").String(); got != want {
				t.Errorf("%s of %s is %s, want %s", key, text, got, want)
			}
			state.Close()
		}
	}
}

func TestFlux(t *testing.T) {
	checks := lastDocument[struct {
		Spec struct{ HealthCheckExprs []kustomize.CustomHealthCheck }
	}](t, "flux/kustomizations.yaml").Spec.HealthCheckExprs
	if len(checks) == 0 {
		t.Fatal("the recipe has no health checks")
	}
	for _, each := range checks {
		evaluator, err := cel.NewStatusEvaluator(&each.HealthCheckExpressions)
		check(t, err)
		for text, want := range health {
			var subject unstructured.Unstructured
			check(t, subject.UnmarshalJSON([]byte(text)))
			// Flux goes on waiting after an error, as for an object with no status.
			result, err := evaluator.Evaluate(t.Context(), &subject)
			if passed := err == nil && result.Status == "Current"; passed != (want == "Healthy") {
				t.Errorf("%s: %s passes: %t (%v)", each.Kind, text, passed, err)
			}
		}
	}
}
