package controllers

import "testing"

func TestCaughtUp(t *testing.T) {
	a, b := key{Name: "a"}, key{Name: "b"}
	listed := versions{a: "9", b: "10"}
	for name, test := range map[string]struct {
		cached versions
		want   bool
	}{
		"the same":                 {versions{a: "9", b: "10"}, true},
		"an update is missing":     {versions{a: "8", b: "10"}, false},
		"a creation is missing":    {versions{a: "9"}, false},
		"a deletion is missing":    {versions{a: "9", b: "10", {Name: "c"}: "7"}, false},
		"newer, after a deletion":  {versions{a: "100"}, true},
		"empty, and so far behind": {versions{}, false},
	} {
		if got := caughtUp(test.cached, listed, "12"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
