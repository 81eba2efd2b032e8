package routes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

const toItself = `[{matches: [{prefix: /}], backends: [{service: orders}]}]`

// newFacts has the servers "default" and "second". Only the first has access rules, which allow names that begin with o.
func newFacts() *Facts {
	server := func(access []v1alpha1.AccessRule) *v1alpha1.NacosServer {
		return &v1alpha1.NacosServer{Spec: v1alpha1.NacosServerSpec{Access: access, Routes: &v1alpha1.RouteSharing{MeshDomain: "mesh.test"}}}
	}
	return &Facts{
		Servers:    map[string]*v1alpha1.NacosServer{"default": server([]v1alpha1.AccessRule{{Groups: []string{""}, Services: []string{"o*"}}}), "second": server(nil)},
		Namespaces: map[string]labels.Set{"shop": {}, "bank": {}},
	}
}

// add makes a policy that is younger than all before it, and lists it first.
func (f *Facts) add(t *testing.T, namespace, name, service, routes string) *v1alpha1.RegistrationPolicy {
	t.Helper()
	policy := &v1alpha1.RegistrationPolicy{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(noon.Add(time.Duration(len(f.Policies)) * time.Second)),
	}}
	policy.Spec.Template.Nacos = v1alpha1.NacosTarget{Server: "default", Service: service}
	if err := yaml.UnmarshalStrict([]byte(routes), &policy.Spec.Routes); err != nil {
		t.Fatal(err)
	}
	f.Policies = append([]*v1alpha1.RegistrationPolicy{policy}, f.Policies...)
	return policy
}

func (f *Facts) outcome(policy *v1alpha1.RegistrationPolicy) *Outcome {
	return Plan(*f, policy.Spec.Template.Nacos.Server)[types.NamespacedName{Namespace: policy.Namespace, Name: policy.Name}]
}

func (f *Facts) want(t *testing.T, policy *v1alpha1.RegistrationPolicy, reason, words string) {
	t.Helper()
	if got := f.outcome(policy); got.Refusal.Reason != reason || !strings.Contains(got.Refusal.Message, words) || (got.Projection == nil) != (reason != "") {
		t.Errorf("%s: got %+v, want the reason %q with %q", policy.Name, got.Refusal, reason, words)
	}
}

func projection(t testing.TB, text string) *Projection {
	t.Helper()
	p := &Projection{}
	if err := prototext.Unmarshal([]byte(text), p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAPolicysRoutesStayInItsNamespace(t *testing.T) {
	f := newFacts()
	policy := f.add(t, "shop", "a", "orders", `[{timeout: 2s,
		matches: [{prefix: /v2, headers: [{name: lane, value: blue}]}, {exact: /a}, {regex: "/b.*"}],
		backends: [{service: orders-next, weight: 0}, {service: other/payments}]}]`)
	want := projection(t, `service: "shop/orders" routes {
		matches [{prefix: "/v2" headers {name: "lane" value: "blue"}}, {exact: "/a"}, {regex: "/b.*"}] timeout {seconds: 2}
		backends {service: "shop/orders-next" cluster: "orders-next.shop.mesh.test"}
		backends {service: "shop/other%2Fpayments" cluster: "other%2Fpayments.shop.mesh.test" weight: 1}}`)
	if diff := cmp.Diff(want, f.outcome(policy).Projection, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestTheAccessRulesCoverTheServiceAndItsBackends(t *testing.T) {
	f := newFacts()
	f.want(t, f.add(t, "shop", "a", "payments", toItself), v1alpha1.ReasonAccessDenied, `"payments"`)
	f.want(t, f.add(t, "shop", "b", "orders", `[{matches: [{prefix: /}], backends: [{service: orders}, {service: payments}]}]`),
		v1alpha1.ReasonAccessDenied, "spec.routes[0].backends[1].service")
	f.want(t, f.add(t, "unseen", "c", "orders", toItself), v1alpha1.ReasonAccessDenied, "unseen")
}

func TestTheOlderPolicyHasTheService(t *testing.T) {
	f := newFacts()
	f.add(t, "shop", "off", "orders", toItself).Spec.Template.Nacos.Server = "not-sharing"
	f.add(t, "shop", "denied", "orders", toItself).Spec.Template.Nacos.Group = "other"
	older, younger := f.add(t, "shop", "z", "orders", toItself), f.add(t, "shop", "a", "orders", toItself)
	f.want(t, older, "", "")
	f.want(t, younger, v1alpha1.ReasonRouteConflict, "RegistrationPolicy z is older")
	f.want(t, f.add(t, "bank", "a", "orders", toItself), "", "")

	younger.Spec.Template.Nacos.Server = "second"
	f.want(t, younger, v1alpha1.ReasonRouteConflict, "z is older")
	// A typing error in the older must not hand its service to the younger.
	older.Spec.Routes[0].Matches[0] = v1alpha1.RouteMatch{Regex: "("}
	f.want(t, younger, v1alpha1.ReasonRouteConflict, "z is older")
}

func TestRegularExpressions(t *testing.T) {
	for regex, complaint := range map[string]string{
		`/v[0-9]+/(?i:orders)/\w{1,64}`: "",
		`/a\\p`:                         "",
		strings.Repeat("a?", 128):       "",
		`/(a`:                           "missing closing )",
		`/(?=a)`:                        "RE2's syntax",
		`/(a)\1`:                        "RE2's syntax",
		`/a{1001}`:                      "invalid repeat count",
		`/a{1000}`:                      "too complex",
		"(" + strings.Repeat("()", 122) + "){0,1000}": "too complex",
		strings.Repeat("()", 128):                     "",
		`/\pL+`:                                       `no \p`,
		`/\\\x{100}`:                                  `no \p`,
		"/é":                                          "ASCII",
	} {
		f := newFacts()
		policy := f.add(t, "shop", "a", "orders", toItself)
		policy.Spec.Routes[0].Matches = append(policy.Spec.Routes[0].Matches, v1alpha1.RouteMatch{Regex: regex})
		if complaint == "" {
			f.want(t, policy, "", "")
			continue
		}
		f.want(t, policy, v1alpha1.ReasonInvalidRoute, complaint)
		f.want(t, policy, v1alpha1.ReasonInvalidRoute, "spec.routes[0].matches[1].regex")
	}
}

func TestANamespaceThatFillsTheDocumentLeavesRoomForOthers(t *testing.T) {
	f := newFacts()
	large := "[" + strings.Repeat(`{matches: [{prefix: /`+strings.Repeat("x", 250)+`}], backends: [{service: orders}]},`, 16) + "]"
	first := f.add(t, "shop", "first", "orders", large)
	for i := range 200 {
		f.add(t, "shop", fmt.Sprint("p", i), fmt.Sprint("o", i), large)
	}
	f.want(t, f.Policies[0], v1alpha1.ReasonNoRoom, "512 KiB")
	f.want(t, f.add(t, "bank", "late", "orders", large), "", "")
	f.want(t, first, "", "")

	var taken []*Projection
	for _, outcome := range Plan(*f, "default") {
		if outcome.Projection != nil {
			taken = append(taken, outcome.Projection)
		}
	}
	if size := len(Encode(Stamp(taken, nil, noon))); size > nacos.MaxConfigurationBytes || size+sizeOf(taken[0])+10 < nacos.MaxConfigurationBytes {
		t.Errorf("the document has %d bytes, want it just full", size)
	}
}
