package watch

import (
	"maps"
	"slices"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// opening is what a stream starts with: whatever the watcher lacks, then the marker.
type opening struct {
	kind      eventType
	endpoints []*endpoint
	catalog   []string
	version   string
	extended  bool
}

// claim is what a watcher says that it holds.
type claim struct {
	// version is empty when it holds nothing.
	version string
	// held are the services that it holds at that version.
	held    watch.Filter
	partial bool
}

func claimOf(request *registrarv1.WatchEndpointsRequest) claim {
	if version := request.GetLastVersion(); version != "" {
		return claim{version: version, held: watch.All()}
	}
	partial := request.GetPartialResume()
	return claim{version: partial.GetVersion(), held: watch.Only(partial.GetServices()...), partial: true}
}

// opening only gathers pointers, as it runs under the hub's lock.
func (s *snapshot) opening(wanted watch.Filter, c claim) opening {
	o := opening{version: s.version}
	switch {
	case !watch.SameContents(c.version, s.version):
		o.kind, o.endpoints = fullSnapshot, s.endpoints(wanted, watch.Only())
	case c.partial:
		o.kind, o.endpoints, o.extended = endpointAdded, s.endpoints(wanted, c.held), true
	}
	// A client replaces its catalog whenever the marker differs from its token, even only in name.
	if c.version != s.version {
		o.catalog = slices.AppendSeq(make([]string, 0, len(s.services)), maps.Keys(s.services))
	}
	return o
}

func (o opening) send(send sendFunc) error {
	slices.SortFunc(o.endpoints, compareEndpoints)
	for _, endpoint := range o.endpoints {
		if err := send(endpoint.event(o.kind).message("")); err != nil {
			return err
		}
	}
	slices.Sort(o.catalog)
	for _, service := range o.catalog {
		if err := send(event{kind: serviceAdded, service: service}.message("")); err != nil {
			return err
		}
	}
	return send(&registrarv1.WatchEndpointsResponse{Type: snapshotComplete, Version: o.version, Extended: o.extended})
}
