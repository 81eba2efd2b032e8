package nacos

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// member is one node of a Nacos cluster, or the one address of a server.
type member struct {
	base url.URL
	// down is true from a failed probe or a request that got no reply, until the next good probe.
	down atomic.Bool
}

// members are one server: a token from any of them works on all, and each forwards what another owns.
type members struct {
	all  []*member
	turn atomic.Uint32
}

// pick spreads requests over the members that are up. If none is, it takes any.
func (m *members) pick() *member {
	first := int(m.turn.Add(1) % uint32(len(m.all)))
	for i := range m.all {
		if candidate := m.all[(first+i)%len(m.all)]; !candidate.down.Load() {
			return candidate
		}
	}
	return m.all[first]
}

// probeAll asks every member at once, and returns the best result: one member is enough.
func (m *members) probeAll(probe func(*member) error) error {
	results := make([]error, len(m.all))
	var probes sync.WaitGroup
	for i, each := range m.all {
		probes.Go(func() {
			results[i] = probe(each)
			if !errors.Is(results[i], registrar.ErrCanceled) {
				each.down.Store(!answered(results[i]))
			}
		})
	}
	if probes.Wait(); slices.Contains(results, nil) {
		return nil
	}
	if i := slices.IndexFunc(results, answered); i >= 0 {
		return results[i]
	}
	return cmp.Or(results...)
}

// answered reports whether a result is from a Nacos that works, whatever it thought of the request.
func answered(err error) bool {
	return err == nil || errors.Is(err, errNoSuchAPI) || (errors.Is(err, registrar.ErrUnauthorized) && !errors.Is(err, ErrNotNacos))
}
