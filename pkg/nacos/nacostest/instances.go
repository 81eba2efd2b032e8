package nacostest

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Instance is a copy of what the server holds at one address.
// Wherever the simulator takes a [nacos.Service], empty names mean Nacos's defaults.
type Instance struct {
	Service  nacos.Service
	IP       string
	Port     int
	Weight   float64
	Metadata map[string]string
	// Healthy and LastBeat are set by the server. A registration counts as a beat.
	Healthy  bool
	LastBeat time.Time
	// Offline instances are held, and left out of lists.
	Offline    bool
	Persistent bool
	// SDK instances were registered over gRPC. They are listed beside any other at the same address,
	// and HTTP can neither beat for them nor delete them.
	SDK bool
}

// Instances returns what the server holds in one cluster of a service right now, offline or not, sorted by address.
func (s *Server) Instances(service nacos.Service) []Instance {
	service = withDefaults(service)
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.snapshot(service, 0), func(i Instance) bool { return i.Service.Cluster != service.Cluster })
}

// Listed returns what a consumer's list of one cluster of a service would show.
func (s *Server) Listed(service nacos.Service) []Instance {
	service = withDefaults(service)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumersSee(service, service.Cluster)
}

// AllInstances returns the instances of every service, sorted by service and address.
func (s *Server) AllInstances() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Instance
	for _, key := range slices.SortedFunc(maps.Keys(s.services), func(a, b serviceKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	}) {
		all = append(all, s.snapshot(nacos.Service{Namespace: key.namespace, Group: key.group, Name: key.name}, 0)...)
	}
	return all
}

// Instance returns the instance at one address, leaving aside any from an SDK.
func (s *Server) Instance(service nacos.Service, ip string, port int) (instance Instance, found bool) {
	found = s.with(service, ip, port, func(at *address) { instance = s.view(at, at.record, 0) })
	return instance, found
}

// Add lists an instance as somebody else would, who also keeps it alive: it never expires.
// Unless it is an SDK's, it replaces any other at its address.
func (s *Server) Add(instance Instance) {
	instance.Service, instance.Metadata = withDefaults(instance.Service), maps.Clone(instance.Metadata)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(instance, true)
}

// Remove drops the instance at an address as if it had expired, and reports whether there was one.
func (s *Server) Remove(service nacos.Service, ip string, port int) bool {
	return s.with(service, ip, port, func(at *address) { s.vacate(at, s.now()) })
}

// RemoveSDK drops an SDK's instance, as the end of its connection would.
func (s *Server) RemoveSDK(service nacos.Service, ip string, port int) {
	service = withDefaults(service)
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := s.findSDK(service, ip, port); at != nil {
		s.vacate(at, s.now())
	}
}

// Edit changes an instance's Weight, Offline or Metadata as an operator does in the console, and reports
// whether there was one. On Nacos 2 and later, all three then outlast any registration at that address.
// The function must not use the server.
func (s *Server) Edit(service nacos.Service, ip string, port int, change func(*Instance)) bool {
	service = withDefaults(service)
	s.mu.Lock()
	defer s.mu.Unlock()
	at := cmp.Or(s.find(service, ip, port), s.findSDK(service, ip, port))
	if at != nil {
		edited := s.view(at, at.record, 0)
		change(&edited)
		s.override(at, edited)
		if mark := s.marks[addressOf(edited)]; mark != nil {
			mark.past = nil // Lists show it at once, so that a test need not wait.
		}
	}
	return at != nil
}

// SetOffline presses the console's offline or online button, and reports whether there was an instance.
func (s *Server) SetOffline(service nacos.Service, ip string, port int, offline bool) bool {
	return s.Edit(service, ip, port, func(i *Instance) { i.Offline = offline })
}

// SetMissing drops an instance from every read, though its heartbeats still succeed, until it is registered
// again. A Nacos that was paused for a minute has been seen to do so. It reports whether there was one.
func (s *Server) SetMissing(service nacos.Service, ip string, port int) bool {
	return s.with(service, ip, port, func(at *address) { at.missing = true })
}

// SetProbeResult says whether Nacos's own TCP probe reaches a persistent instance, and reports whether
// there was an instance. Until then it does.
func (s *Server) SetProbeResult(service nacos.Service, ip string, port int, reachable bool) bool {
	return s.with(service, ip, port, func(at *address) { at.probeFails = !reachable })
}

func (s *Server) with(service nacos.Service, ip string, port int, use func(*address)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.find(withDefaults(service), ip, port)
	if at != nil {
		use(at)
	}
	return at != nil
}
