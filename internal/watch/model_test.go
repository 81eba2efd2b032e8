package watch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

// The property test draws from few values, so that merges, moves and returns to earlier contents are common.
var (
	modelNames    = []string{"r0", "r1", "r2", "r3", "r4"}
	modelServices = []string{"shop/a", "shop/b", "shop/c"}
)

// entry is the model's registration. The zero entry does not exist.
type entry struct {
	Service, IP  string
	Port, Weight int
	TCP, Waiting bool
}

// contents are entries by name. They are never changed once made.
type contents map[string]entry

var (
	anyEntry = rapid.Custom(func(t *rapid.T) entry {
		return entry{
			Service: rapid.SampledFrom(modelServices).Draw(t, "service"),
			IP:      rapid.SampledFrom([]string{"10.0.0.1", "10.0.0.2"}).Draw(t, "ip"),
			Port:    rapid.IntRange(80, 81).Draw(t, "port"),
			Weight:  rapid.IntRange(1, 2).Draw(t, "weight"),
			TCP:     rapid.Bool().Draw(t, "tcp"),
			Waiting: rapid.IntRange(0, 7).Draw(t, "waiting") == 7,
		}
	})
	anyFilter = rapid.OneOf(
		rapid.Map(rapid.SliceOfN(rapid.SampledFrom(modelServices), 0, 3), func(s []string) watch.Filter { return watch.Only(s...) }),
		rapid.Just(watch.All()))
)

func (e entry) tell(r *replica, name string) {
	if e == (entry{}) {
		r.unlist(name)
		return
	}
	registration := watchtest.Registration(name, strings.TrimPrefix(e.Service, "shop/"), fmt.Sprint(e.IP, ":", e.Port))
	registration.Status.Instance.Weight = float64(e.Weight)
	if e.TCP {
		registration.Status.Instance.Metadata = map[string]string{"protocol": "tcp"}
	}
	if e.Waiting {
		registration.Status.Phase = v1alpha1.PhaseWaiting
	}
	r.Set(registration)
}

// expected works out from scratch, with none of the server's code, the lines that a filter should see.
func (c contents) expected(filter watch.Filter) []string {
	lines := map[string]bool{}
	for name, e := range c {
		if e == (entry{}) || e.Waiting {
			continue
		}
		lines["catalog "+e.Service] = true
		wins, ports := true, map[int]string{}
		for _, otherName := range slices.Backward(modelNames) {
			if other := c[otherName]; other.Service == e.Service && other.IP == e.IP && other.TCP == e.TCP && !other.Waiting {
				wins = wins && (e.Port < other.Port || e.Port == other.Port && name <= otherName)
				ports[other.Port] = map[bool]string{false: "PORT_PROTOCOL_HTTP", true: "PORT_PROTOCOL_TCP"}[other.TCP]
			}
		}
		if wins && filter.Has(e.Service) {
			protocol := strings.TrimPrefix(ports[e.Port], "PORT_")
			lines[fmt.Sprintln(e.Service, protocol, e.IP, e.Port, e.Weight*1024, name, ports)] = true
		}
	}
	return slices.Sorted(maps.Keys(lines))
}

// linesOf writes a client's cache as expected does.
func linesOf(snapshot watch.Snapshot) (lines []string) {
	for _, service := range snapshot.Catalog {
		lines = append(lines, "catalog "+service)
	}
	for service, endpoints := range snapshot.Endpoints {
		for _, e := range endpoints {
			lines = append(lines, fmt.Sprintln(service, e.Protocol, e.GetIp(), e.GetPort(), e.GetWeight(),
				e.GetKubernetesMetadata().GetPodName(), e.GetPortProtocols()))
		}
	}
	slices.Sort(lines)
	return lines
}
