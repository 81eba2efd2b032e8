package watch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

const (
	onlyA  = `filter {services: "n/a"}`
	filled = "hash:1 map[n/a:[ip1]] [n/a n/b]"
)

// playFilled starts with a client of n/a that holds its first snapshot.
func playFilled(t *testing.T, test func(*testing.T, *script)) {
	play(t, watch.Only("n/a"), func(t *testing.T, s *script) {
		s.expectRequest(onlyA)
		s.send("FULL_SNAPSHOT n/a ip1", "SERVICE_ADDED n/a", "SERVICE_ADDED n/b")
		s.expectCache(" map[] []")
		s.send("SNAPSHOT_COMPLETE @hash:1")
		s.expectCache(filled)
		test(t, s)
	})
}

func TestFiltersOnTheWire(t *testing.T) {
	for want, filter := range map[string]watch.Filter{
		``:                                  watch.All(),
		`filter {}`:                         {},
		`filter {services: ["n/a", "n/b"]}`: watch.Only("n/b", "n/a", "n/b"),
	} {
		play(t, filter, func(_ *testing.T, s *script) { s.expectRequest(want) })
	}
}

func TestACutInsideABatchOrAResendLeavesTheCacheAtItsVersion(t *testing.T) {
	playFilled(t, func(_ *testing.T, s *script) {
		for _, event := range []string{"ENDPOINT_REMOVED n/a ip1", "FULL_SNAPSHOT n/a ip2"} {
			s.send(event)
			s.end(codes.Unavailable)
			s.expectCache(filled)
			s.expectRequest(onlyA + `last_version: "hash:1"`)
		}
		s.send("SNAPSHOT_COMPLETE @hash:1")
		s.expectCache(filled)
	})
}

func TestWhatAnOpeningReplaces(t *testing.T) {
	for name, test := range map[string]struct {
		events []string
		want   string
	}{
		"a resend":                  {[]string{"FULL_SNAPSHOT n/a ip2", "SERVICE_ADDED n/a", "SNAPSHOT_COMPLETE @hash:2"}, "hash:2 map[n/a:[ip2]] [n/a]"},
		"a resend of nothing":       {[]string{"SNAPSHOT_COMPLETE @hash:2"}, "hash:2 map[] []"},
		"another name for the same": {[]string{"SERVICE_ADDED n/a", "SNAPSHOT_COMPLETE @9.1"}, "9.1 map[n/a:[ip1]] [n/a]"},
	} {
		t.Run(name, func(t *testing.T) {
			playFilled(t, func(_ *testing.T, s *script) {
				s.end(codes.Unavailable)
				s.expectRequest(onlyA + `last_version: "hash:1"`)
				s.send(test.events...)
				s.expectCache(test.want)
			})
		})
	}
}

func TestDataLossVoidsTheVersionUntilASnapshotArrives(t *testing.T) {
	playFilled(t, func(_ *testing.T, s *script) {
		for _, code := range []codes.Code{codes.DataLoss, codes.Unavailable} {
			s.end(code)
			s.expectRequest(onlyA)
			s.expectCache(filled)
		}
		s.send("SNAPSHOT_COMPLETE @hash:2")
		s.end(codes.Unavailable)
		s.expectRequest(onlyA + `last_version: "hash:2"`)
	})
}

func TestAFilterGrowsByPartialResumeAndShrinksByResume(t *testing.T) {
	playFilled(t, func(t *testing.T, s *script) {
		began := time.Now()
		if err := s.Follow("n/b"); err != nil {
			t.Fatal(err)
		}
		s.expectRequest(`filter {services: ["n/a", "n/b"]} partial_resume {version: "hash:1" services: "n/a"}`)
		s.expectCache(" map[n/a:[ip1]] [n/a n/b]")
		ready := make(chan error, 1)
		go func() { ready <- s.WaitReady(t.Context()) }()
		if s.send("ENDPOINT_ADDED n/b ip2"); len(ready) > 0 {
			t.Error("the client was ready before the marker")
		}
		s.send("SNAPSHOT_COMPLETE @hash:1")
		if err := <-ready; err != nil {
			t.Fatal(err)
		}
		s.expectCache("hash:1 map[n/a:[ip1] n/b:[ip2]] [n/a n/b]")
		if waited := time.Since(began); waited != 0 {
			t.Errorf("a new filter backed off for %s", waited)
		}

		if err := errors.Join(s.Follow("n/a"), s.SetFilter(watch.Only("n/b"))); err != nil {
			t.Fatal(err)
		}
		s.expectRequest(`filter {services: "n/b"} last_version: "hash:1"`)
		s.send("SNAPSHOT_COMPLETE @hash:1")
		s.expectCache("hash:1 map[n/b:[ip2]] [n/a n/b]")
	})
}

func TestOnChangeTellsOnlyWhatDiffers(t *testing.T) {
	playFilled(t, func(t *testing.T, s *script) {
		s.send("SNAPSHOT_COMPLETE @hash:2")
		s.end(codes.Unavailable)
		s.expectRequest(onlyA + `last_version: "hash:2"`)
		s.send("FULL_SNAPSHOT n/a ip1", "SERVICE_ADDED n/a", "SERVICE_ADDED n/b", "SNAPSHOT_COMPLETE @hash:3")
		s.send("ENDPOINT_REMOVED n/a ip1", "ENDPOINT_ADDED n/a ip2 @hash:4", "SERVICE_REMOVED n/b @hash:5")
		want := []watch.Change{
			{Version: "hash:1", Services: []string{"n/a"}, Catalog: true},
			{Version: "hash:4", Services: []string{"n/a"}},
			{Version: "hash:5", Catalog: true},
		}
		if diff := cmp.Diff(want, s.changes); diff != "" {
			t.Error(diff)
		}
	})
}

func TestBackoffGrowsEvenIfStreamsOpenAndResetsAfterASteadyOne(t *testing.T) {
	play(t, watch.All(), func(t *testing.T, s *script) {
		s.expectRequest("")
		expectPause := func(most time.Duration) {
			t.Helper()
			s.send("SNAPSHOT_COMPLETE @hash:1")
			began := time.Now()
			s.end(codes.DataLoss)
			s.expectRequest("")
			if pause := time.Since(began); pause < most/2 || pause > most {
				t.Errorf("paused for %s, want %s to %s", pause, most/2, most)
			}
		}
		for i := range 12 {
			expectPause(min(200*time.Millisecond<<i, 30*time.Second))
		}
		time.Sleep(time.Minute)
		expectPause(200 * time.Millisecond)
	})
}

func TestWaitReadySaysWhyItWaited(t *testing.T) {
	play(t, watch.All(), func(t *testing.T, s *script) {
		s.expectRequest("")
		s.end(codes.ResourceExhausted)
		s.expectRequest("")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.WaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) || status.Code(err) != codes.ResourceExhausted {
			t.Errorf("got %v, want the deadline and the refusal", err)
		}
	})
}

func TestRunGivesUpOnAnInvalidRequestAndRunsOnlyOnce(t *testing.T) {
	playFilled(t, func(t *testing.T, s *script) {
		if err := s.Run(t.Context()); err == nil {
			t.Error("a second Run was accepted")
		}
		s.end(codes.InvalidArgument)
		if err := <-s.result; status.Code(err) != codes.InvalidArgument {
			t.Errorf("Run returned %v", err)
		}
	})
}

func TestABadFilterIsRefusedAndChangesNothing(t *testing.T) {
	var many []string
	for i := range watch.MaxFilterServices {
		many = append(many, fmt.Sprint("n/", i))
	}
	playFilled(t, func(t *testing.T, s *script) {
		for want, services := range map[string][]string{
			`"orders" must be`: {"orders"}, `"/a" must be`: {"/a"}, `"n/a/b" must be`: {"n/a/b"}, "at most 1024": many,
		} {
			if err := s.Follow(services...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		s.expectCache(filled)
	})
}
