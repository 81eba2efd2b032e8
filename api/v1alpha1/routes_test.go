package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func items(n int, format string) string {
	var all []string
	for i := range n {
		all = append(all, strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return "[" + strings.Join(all, ", ") + "]"
}

func TestBadRoutesAreRefusedNamingTheField(t *testing.T) {
	match := func(text string) string { return `routes: [{backends: [{service: a}], matches: [` + text + `]}]` }
	long := strings.Repeat("x", 257)
	for _, test := range []struct{ kind, override, complaint string }{
		{policy, `routes: ` + items(17, `{backends: [{service: a}]}`), "spec.routes: Too many"},
		{policy, `routes: [{}]`, "spec.routes[0].backends: Required"},
		{policy, `routes: [{backends: ` + items(9, `{service: s#}`) + `}]`, "spec.routes[0].backends: Too many"},
		{policy, `routes: [{backends: [{service: a}, {service: a}]}]`, "backends[1]: Duplicate"},
		{policy, `routes: [{backends: [{service: a, weight: 0}]}]`, "a weight above 0"},
		{policy, `routes: [{backends: [{service: a, weight: -1}]}]`, "backends[0].weight"},
		{policy, `routes: [{backends: [{service: a, weight: 1000001}]}]`, "backends[0].weight"},
		{policy, `routes: [{backends: [{service: "g@@a"}]}]`, "backends[0].service"},
		{policy, `routes: [{backends: [{service: ""}]}]`, "backends[0].service"},
		{policy, `routes: [{backends: [{service: a}], timeout: 1d}]`, "routes[0].timeout"},
		{policy, `routes: [{backends: [{service: a}], timeout: 61m}]`, "at most 1h"},
		{policy, `routes: [{backends: [{service: a}], matches: ` + items(9, `{prefix: /}`) + `}]`, "matches: Too many"},
		{policy, match(``), "routes[0].matches"},
		{policy, match(`{}`), "exactly one of prefix"},
		{policy, match(`{prefix: /a, regex: b}`), "exactly one of prefix"},
		{policy, match(`{prefix: v2}`), "matches[0].prefix"},
		{policy, match(`{exact: "/a?b"}`), "matches[0].exact"},
		{policy, match(`{exact: /` + long + `}`), "matches[0].exact: Too long"},
		{policy, match(`{regex: ` + long + `}`), "matches[0].regex: Too long"},
		{policy, match(`{prefix: /, headers: ` + items(9, `{name: h#, value: v}`) + `}`), "headers: Too many"},
		{policy, match(`{prefix: /, headers: [{name: "a b", value: v}]}`), "headers[0].name"},
		{policy, match(`{prefix: /, headers: [{name: a, value: "v\r\nx: y"}]}`), "headers[0].value"},
		{server, `routes: {peers: ` + items(33, `p#`) + `}`, "spec.routes.peers: Too many"},
		{server, `routes: {peers: [a, a]}`, "peers[1]: Duplicate"},
		{server, `routes: {peers: ["a&b"]}`, "must be an installation ID"},
		{server, `routes: {meshDomain: "Mesh."}`, "spec.routes.meshDomain"},
		{server, `routes: {namespace: ""}`, "spec.routes.namespace"},
	} {
		if _, err := create(t, test.kind, test.override); err == nil || !strings.Contains(err.Error(), test.complaint) {
			t.Errorf("%.120s: got %v, want %q", test.override, err, test.complaint)
		}
	}
}

func TestRoutesHaveDefaults(t *testing.T) {
	for _, test := range []struct{ kind, override, want string }{
		{policy, `routes: [{backends: [{service: a}]}]`, "- backends:\n  - service: a\n    weight: 1\n  matches:\n  - prefix: /\n"},
		{server, `routes: {}`, "meshDomain: aether.internal\nnamespace: public\n"},
	} {
		object, err := create(t, test.kind, test.override)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := yaml.Marshal(object.Object["spec"].(map[string]any)["routes"]); string(got) != test.want {
			t.Errorf("%s became:\n%s", test.override, got)
		}
	}
}

func TestTheLargestRoutesAreWithinTheAPIServersBudget(t *testing.T) {
	text := strings.Repeat("x", 255)
	route := `{backends: ` + items(8, `{service: `+text+text+`#}`) + `, matches: ` +
		items(8, `{prefix: /`+text+`, headers: `+items(8, `{name: `+text[:63]+`#, value: `+text+`}`)+`}`) + `}`
	if _, err := create(t, policy, `routes: `+items(16, route)); err != nil {
		t.Errorf("%.1000s", err)
	}
}
