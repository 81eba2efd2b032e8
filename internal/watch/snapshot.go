package watch

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

// snapshot is all that is served now. It is not safe for concurrent use.
type snapshot struct {
	installationID string

	byRegistration map[types.NamespacedName]*listing
	byAddress      map[address][]*listing
	// services holds endpoints by service, and no service that has none.
	services map[string]map[address]*endpoint

	sum     digest
	version string
}

func newSnapshot(installationID string) *snapshot {
	return &snapshot{
		installationID: installationID,
		byRegistration: map[types.NamespacedName]*listing{},
		byAddress:      map[address][]*listing{},
		services:       map[string]map[address]*endpoint{},
		version:        new(digest).version(),
	}
}

// set replaces a registration's listing, which may be nil. It returns nil if watchers see no difference.
func (s *snapshot) set(name types.NamespacedName, next *listing) *batch {
	var touched []address
	if old := s.byRegistration[name]; old != nil {
		delete(s.byRegistration, name)
		s.byAddress[old.address] = slices.DeleteFunc(s.byAddress[old.address], func(l *listing) bool { return l == old })
		touched = append(touched, old.address)
	}
	if next != nil {
		s.byRegistration[name] = next
		s.byAddress[next.address] = append(s.byAddress[next.address], next)
		touched = append(touched, next.address)
	}

	var events, catalog []event
	for _, at := range slices.Compact(touched) {
		if s.services[at.service] == nil {
			s.services[at.service] = map[address]*endpoint{}
			catalog = append(catalog, event{kind: serviceAdded, service: at.service})
		}
		events = append(events, s.rebuild(at)...)
	}
	// Only now, so that a service whose one endpoint moves stays in the catalog.
	for _, at := range touched {
		if endpoints, ok := s.services[at.service]; ok && len(endpoints) == 0 {
			delete(s.services, at.service)
			catalog = append(catalog, event{kind: serviceRemoved, service: at.service})
		}
	}
	if len(events) == 0 {
		return nil
	}
	s.version = s.sum.version()
	return &batch{events: append(events, catalog...), version: s.version}
}

// rebuild brings the endpoint at an address into line with its listings.
func (s *snapshot) rebuild(at address) []event {
	endpoints := s.services[at.service]
	old := endpoints[at]
	if old != nil {
		s.sum.subtract(old.digest)
	}
	listings := s.byAddress[at]
	if len(listings) == 0 {
		delete(s.byAddress, at)
		delete(endpoints, at)
		return []event{old.event(endpointRemoved)}
	}

	next := merge(s.installationID, listings)
	endpoints[at] = next
	s.sum.add(next.digest)
	switch {
	case old == nil:
		return []event{next.event(endpointAdded)}
	case old.digest == next.digest:
		return nil
	default:
		return []event{next.event(endpointUpdated)}
	}
}

// endpoints returns, in no order, those of the services that wanted picks and held does not.
func (s *snapshot) endpoints(wanted, held watch.Filter) []*endpoint {
	services := wanted.Services()
	if wanted.IsAll() {
		services = maps.Keys(s.services)
	}
	var found []*endpoint
	for service := range services {
		if !held.Has(service) {
			found = slices.AppendSeq(found, maps.Values(s.services[service]))
		}
	}
	return found
}
