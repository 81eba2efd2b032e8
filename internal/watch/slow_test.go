package watch

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
)

// many endpoints overfill gRPC's buffers, so that a sender has to wait for its reader.
const many = 3000

func (r *replica) listMany(count int) {
	for i := range count {
		r.list(fmt.Sprint("many-", i), "a", addressOf(i))
	}
}

// readUntil counts the endpoint events up to a version, taking its time over each.
func (s *stream) readUntil(version string, each time.Duration) (endpoints int) {
	s.t.Helper()
	for {
		event, err := s.Recv()
		check(s.t, err)
		if event.GetEndpoint() != nil {
			endpoints++
		}
		if event.GetVersion() == version {
			return endpoints
		}
		time.Sleep(each)
	}
}

func TestABigSnapshotAndABigBurstDropNoReaderThatKeepsReading(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		r.listMany(many)
		s := r.watch(onlyA)
		synctest.Wait()
		// Every pod is replaced while the snapshot is still on its way, which takes over a minute in all.
		for i := range many {
			r.unlist(fmt.Sprint("many-", i))
			r.list(fmt.Sprint("next-", i), "a", addressOf(many+i))
		}
		if got := s.readUntil(r.version(), 10*time.Millisecond); got != 3*many+1 {
			t.Errorf("read %d endpoint events, want %d", got, 3*many+1)
		}
		r.expectMetrics("watchers=1")
	})
}

func TestAStalledReaderDelaysNoOtherAndIsDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		client := r.client() // They even share a connection.
		stalled, healthy := openStream(t, client, onlyA).opened(), openStream(t, client, onlyA).opened()
		began := time.Now()
		r.listMany(many)
		if got := healthy.readUntil(r.version(), 0); got != many || time.Since(began) != 0 {
			t.Errorf("the healthy reader got %d of %d events, after waiting %s", got, many, time.Since(began))
		}

		time.Sleep(14 * time.Second)
		r.expectMetrics("watchers=2")
		time.Sleep(7 * time.Second)
		r.expectMetrics("drops_total/slow=1 watchers=1")
		expectStatus(t, stalled.ending(), codes.DataLoss, "read nothing for 15s")
	})
}

func TestAReaderThatFallsTooFarBehindIsDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		s := r.watch(onlyA).opened()
		for i := range spareBacklog + many {
			r.list("a-0", "a", addressOf(i))
		}
		r.expectMetrics("drops_total/slow=1")
		expectStatus(t, s.ending(), codes.DataLoss, "too far behind")
	})
}

func TestAStalledReaderDoesNotHoldUpAStop(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		r.listMany(many)
		r.watch("")
		synctest.Wait()
		began := time.Now()
		if r.stop(); time.Since(began) > time.Second {
			t.Errorf("stopping took %s", time.Since(began))
		}
	})
}

func TestAFullQueueMissesAMarkerWithoutPenalty(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		w := newWatcher(t.Context(), nil)
		check(t, r.hub.admit(w))
		_, err := r.hub.subscribe(w, claim{})
		check(t, err)
		for r.hub.enqueue(w, marker("hash:old")) {
			continue
		}
		r.hub.mark(w)
		if w.ctx.Err() != nil || w.version != "hash:old" {
			t.Errorf("the watcher is at %s, and has ended with %v", w.version, w.ctx.Err())
		}
		w.queue.pop()
		if r.hub.mark(w); w.version != r.version() {
			t.Errorf("with room again, the watcher is at %s", w.version)
		}
	})
}
