package watch

import (
	"fmt"
	"iter"
	"slices"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// MaxFilterServices is the most services that a filter may name.
const MaxFilterServices = 1024

// Filter picks the services whose endpoints are followed. It is immutable. The zero Filter picks
// none, which leaves the catalog of service names.
type Filter struct {
	all      bool
	services []string // Sorted, each once.
}

// All picks every service, present and future.
func All() Filter { return Filter{all: true} }

// Only picks the named services, which need not exist yet. See [ServiceName] for their form.
func Only(services ...string) Filter {
	return Filter{services: slices.Compact(slices.Sorted(slices.Values(services)))}
}

// IsAll reports whether the filter picks every service.
func (f Filter) IsAll() bool { return f.all }

// Services yields the names given to [Only], in order.
func (f Filter) Services() iter.Seq[string] { return slices.Values(f.services) }

// Has reports whether the filter picks a service.
func (f Filter) Has(service string) bool {
	_, named := slices.BinarySearch(f.services, service)
	return f.all || named
}

func (f Filter) lacks(service string) bool { return !f.Has(service) }

func (f Filter) covers(other Filter) bool {
	return f.all || !other.all && !slices.ContainsFunc(other.services, f.lacks)
}

func (f Filter) equal(other Filter) bool {
	return f.all == other.all && slices.Equal(f.services, other.services)
}

func (f Filter) check() error {
	if len(f.services) > MaxFilterServices {
		return fmt.Errorf("the filter names %d services: name at most %d, or follow all", len(f.services), MaxFilterServices)
	}
	for _, service := range f.services {
		if err := checkServiceName(service); err != nil {
			return err
		}
	}
	return nil
}

func (f Filter) message() *registrarv1.ServiceFilter {
	if f.all {
		return nil
	}
	return &registrarv1.ServiceFilter{Services: f.services}
}
