package liveness

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestALockIsHeldWhileItIsRenewedWhateverThisClockSays(t *testing.T) {
	now := time.Now()
	at := func(offset time.Duration) *metav1.MicroTime { return &metav1.MicroTime{Time: now.Add(offset)} }
	for name, test := range map[string]struct {
		holder          string
		before, renewed *metav1.MicroTime
		want            bool
	}{
		"fresh":                      {"a", nil, at(-time.Second), true},
		"freed by a clean stop":      {"", nil, at(-time.Second), false},
		"left by a crash":            {"a", at(-7 * time.Second), at(-7 * time.Second), false},
		"old at first sight":         {"a", nil, at(-time.Hour), false},
		"renewed, clock ahead":       {"a", at(-time.Hour), at(-time.Hour + time.Second), true},
		"not renewed, clock behind":  {"a", at(time.Hour), at(time.Hour), false},
		"created, and never renewed": {"a", nil, nil, false},
	} {
		lock := &coordinationv1.LeaseSpec{HolderIdentity: &test.holder, RenewTime: test.renewed, LeaseDurationSeconds: new(int32(6))}
		if got := held(lock, test.before, now); got != test.want {
			t.Errorf("%s: held is %t", name, got)
		}
	}
}
