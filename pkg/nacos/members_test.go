package nacos_test

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// pair is a cluster of the members a and b, of which b can be down.
type pair struct {
	rig
	down    atomic.Bool
	sentToB atomic.Int32
}

func newPair(t *testing.T) *pair {
	p, server := &pair{}, nacostest.New()
	p.rig = rig{t, server, newClient(t, nacos.Config{
		URL: "a.invalid:8848,b.invalid:8848",
		Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Hostname() == "b.invalid" {
				if p.sentToB.Add(1); p.down.Load() {
					return nil, syscall.ECONNREFUSED
				}
			}
			return server.Transport().RoundTrip(r)
		}),
	})}
	return p
}

// wantLists sends ten lists, and checks how many went to b and how many failed.
func (p *pair) wantLists(wantToB, wantFailed int32) {
	p.Helper()
	p.sentToB.Store(0)
	p.ClearRequests()
	var failed int32
	for range 10 {
		if _, err := p.client.List(p.Context(), orders); err != nil {
			failed++
		}
	}
	if toB := p.sentToB.Load(); toB != wantToB || failed != wantFailed {
		p.Errorf("%d lists went to b and %d failed, want %d and %d", toB, failed, wantToB, wantFailed)
	}
	p.wantRequests(nacos.OpList, int(10-wantFailed))
}

func TestRequestsKeepAwayFromAMemberThatIsDown(t *testing.T) {
	bubble(t, "from a failed probe until a good one", func(t *testing.T) {
		p := newPair(t)
		p.down.Store(true)
		must(t, p.check())
		p.wantLists(0, 0)
		p.down.Store(false)
		p.wantLists(0, 0)
		must(t, p.check())
		p.wantLists(5, 0)
	})
	bubble(t, "after one failed request, which is not sent again", func(t *testing.T) {
		p := newPair(t)
		must(t, p.check())
		p.down.Store(true)
		p.wantLists(1, 1)
	})
	bubble(t, "and Check fails only when all are down", func(t *testing.T) {
		p := newPair(t)
		p.down.Store(true)
		p.Stop()
		wantError(t, p.check(), registrar.ErrUnavailable, "refused")
	})
}
