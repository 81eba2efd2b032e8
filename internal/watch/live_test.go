package watch

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
)

const onlyA = `filter {services: "shop/a"}`

func TestLiveBatches(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *replica) {
		s := r.watch(onlyA).opened()
		at := func() string { return " @" + r.version() }

		r.list("a-1", "a", "10.0.0.3:80")
		s.expect("ENDPOINT_ADDED shop/a HTTP 10.0.0.3" + at())
		r.list("a-1", "a", "10.0.0.3:80") // A resync sends nothing.
		r.list("a-1-admin", "a", "10.0.0.3:81")
		s.expect("ENDPOINT_UPDATED shop/a HTTP 10.0.0.3" + at())
		r.unlist("a-1")
		s.expect("ENDPOINT_UPDATED shop/a HTTP 10.0.0.3" + at())
		r.unlist("a-1-admin")
		s.expect("ENDPOINT_REMOVED shop/a HTTP 10.0.0.3" + at())

		r.list("a-0", "a", "10.0.0.4:80")
		s.expect("ENDPOINT_REMOVED shop/a HTTP 10.0.0.1", "ENDPOINT_ADDED shop/a HTTP 10.0.0.4"+at())
		tcp := watchtest.Registration("a-0", "a", "10.0.0.4:80")
		tcp.Status.Instance.Metadata = map[string]string{"protocol": "tcp"}
		r.Set(tcp)
		s.expect("ENDPOINT_REMOVED shop/a HTTP 10.0.0.4", "ENDPOINT_ADDED shop/a TCP 10.0.0.4"+at())
		r.unlist("a-0")
		s.expect("ENDPOINT_REMOVED shop/a TCP 10.0.0.4", "SERVICE_REMOVED shop/a"+at())
	})
}

func TestTheVersionIsOnTheLastEventThatEachWatcherGets(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *replica) {
		r.list("a-1", "a", "10.0.0.3:80")
		a, b := r.watch(onlyA).opened(), r.watch(`filter {services: "shop/b"}`).opened()
		both := r.watch(`filter {services: ["shop/a", "shop/b"]}`).opened()
		none := r.watch(`filter {}`).opened()

		// After a relist, a registration that was deleted and made again is one update.
		r.list("a-1", "b", "10.0.0.3:80")
		removed, added, at := "ENDPOINT_REMOVED shop/a HTTP 10.0.0.3", "ENDPOINT_ADDED shop/b HTTP 10.0.0.3", " @"+r.version()
		a.expect(removed + at)
		b.expect(added + at)
		both.expect(removed, added+at)

		r.list("c-0", "c", "10.0.0.4:80")
		for _, s := range []*stream{a, b, both, none} {
			s.expect("SERVICE_ADDED shop/c @" + r.version())
		}
	})
}

func TestOnlyAWatcherThatIsBehindGetsAMarker(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		s := r.watch(onlyA).opened()
		began := time.Now()
		r.list("b-1", "b", "10.0.0.3:80")
		r.list("b-2", "b", "10.0.0.4:80")
		s.expect("SNAPSHOT_COMPLETE @" + r.version())
		if waited := time.Since(began); waited > 5*time.Second {
			t.Errorf("the marker took %s", waited)
		}

		time.Sleep(time.Minute)
		r.list("a-1", "a", "10.0.0.5:80")
		s.expect("ENDPOINT_ADDED shop/a HTTP 10.0.0.5 @" + r.version())
	})
}

func TestAStoppingReplicaLeavesAVersionThatTheNextOneHonours(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		s := r.watch(onlyA).opened()
		r.list("b-1", "b", "10.0.0.3:80")
		r.stop()
		s.expect("SNAPSHOT_COMPLETE @" + r.version())
		expectStatus(t, s.ending(), codes.Unavailable, "stopping")

		next := inMemory(t, 1)
		next.list("b-1", "b", "10.0.0.3:80")
		next.list("b-0", "b", "10.0.0.2:80")
		next.list("a-0", "a", "10.0.0.1:80")
		next.MarkSynced()
		next.watch(onlyA + `last_version: "` + r.version() + `"`).expect("SNAPSHOT_COMPLETE @" + r.version())
	})
}

func TestAStreamReplacesTheOneWithItsKey(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		first := r.watch(`cluster_name: "c" node_name: "n"`).opened()
		others := []*stream{
			r.watch(`cluster_name: "c" node_name: "n" instance: "i"`).opened(),
			r.watch(`cluster_name: "c" node_name: "n/i"`).opened(),
			r.watch(`cluster_name: "d" node_name: "n"`).opened(),
			r.watch(``).opened(),
			r.watch(``).opened(),
			r.watch(`cluster_name: "c" node_name: "n"`).opened(),
		}
		expectStatus(t, first.ending(), codes.DataLoss, "a newer stream")
		r.list("a-1", "a", "10.0.0.3:80")
		for _, s := range others {
			s.expect("ENDPOINT_ADDED shop/a HTTP 10.0.0.3 @" + r.version())
		}
		r.expectMetrics("drops_total/replaced=1 watchers=6")
	})
}

func TestAWatcherThatHangsUpLeavesNothingBehind(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		for _, request := range []string{onlyA, `node_name: "n"`} {
			r.watch(request).opened().cancel()
		}
		synctest.Wait()
		r.expectMetrics("")
		r.unlist("a-0")
		r.unlist("b-0")
		h, s := r.hub, r.hub.snapshot
		if left := len(h.admitted) + len(h.subscribed) + len(h.unfiltered) + len(h.byService) +
			len(s.byRegistration) + len(s.byAddress) + len(s.services); left != 0 {
			t.Errorf("%d map entries are left", left)
		}
	})
}
