package nacos

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAStalledHeartbeatWaitsForItsSlot(t *testing.T) {
	s := slots{Timings: Timings{}.WithDefaults()}
	now := time.Unix(1_000_001, 0) // 4 s before a slot
	for _, test := range []struct {
		why           string
		late, silence time.Duration
		want          bool
	}{
		{"a little late", 100 * time.Millisecond, 5 * time.Second, false},
		{"stalled, with time to spare", 6 * time.Second, 11 * time.Second, true},
		{"stalled, and about to turn unhealthy", 21 * time.Second, 26 * time.Second, false},
		{"stalled, and unhealthy already", 36 * time.Second, 41 * time.Second, true},
	} {
		if got := s.skips(now, test.late, test.silence); got != test.want {
			t.Errorf("%s: skips = %t", test.why, got)
		}
	}
	if wait := s.afterBeat(time.Unix(1_000_000, -1000), 0); wait < s.HeartbeatInterval {
		t.Errorf("a timer that fired just before its slot beats again after %s", wait)
	}
}

func TestTheFirstHeartbeatIsNeitherHastyNorLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string, low, high time.Duration) time.Duration {
			return time.Duration(rapid.Int64Range(int64(low), int64(high)).Draw(t, name))
		}
		interval := draw("interval", minInterval, maxTimeout-1)
		s := slots{Timings{HeartbeatInterval: interval, HeartbeatTimeout: draw("timeout", interval+1, maxTimeout)}, draw("phase", 0, interval-1)}
		took := draw("took", 0, interval/4)
		wait := s.afterRegistration(time.Unix(0, rapid.Int64Range(0, 1<<62).Draw(t, "now")), took)
		if wait < interval/2 || took+wait >= s.HeartbeatTimeout {
			t.Fatalf("waits %s", wait)
		}
	})
}
