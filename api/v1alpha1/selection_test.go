package v1alpha1

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestAllows(t *testing.T) {
	shop := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "shop"}}
	broken := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "Like"}}}
	target := NacosTarget{Namespace: "prod", Group: "DEFAULT_GROUP", Service: "orders/v2"}
	for name, test := range map[string]struct {
		access []AccessRule
		want   bool
	}{
		"no rules":          {nil, true},
		"an empty list":     {[]AccessRule{}, false},
		"an empty rule":     {[]AccessRule{{}}, true},
		"all parts match":   {[]AccessRule{{NamespaceSelector: shop, NacosNamespaces: []string{"prod"}, Services: []string{"orders*"}}}, true},
		"another team":      {[]AccessRule{{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "bank"}}}}, false},
		"another namespace": {[]AccessRule{{NacosNamespaces: []string{"test"}}}, false},
		"another group":     {[]AccessRule{{Groups: []string{"shop"}}}, false},
		"only a prefix":     {[]AccessRule{{Services: []string{"orders"}}}, false},
		"no services":       {[]AccessRule{{Services: []string{}}}, false},
		"a broken selector": {[]AccessRule{{NamespaceSelector: broken}}, false},
		"the second rule":   {[]AccessRule{{Groups: []string{"shop"}}, {Services: []string{"*/v2"}}}, true},
	} {
		spec := NacosServerSpec{Access: test.access}
		if got := spec.Allows(labels.Set{"team": "shop"}, target); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}

func FuzzMatches(f *testing.F) {
	f.Add("orders*", "orders-v2")
	f.Add("a*a", "a")
	f.Add("*b*b", "abab")
	f.Add("[a]?", "[a]?")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			return // The API server stores only UTF-8.
		}
		oracle := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if got, want := matches(pattern, name), oracle.MatchString(name); got != want {
			t.Errorf("matches(%q, %q) = %t, want %t", pattern, name, got, want)
		}
	})
}
