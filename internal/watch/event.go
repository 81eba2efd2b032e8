package watch

import (
	"cmp"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

const (
	fullSnapshot     = registrarv1.WatchEndpointsResponse_EVENT_TYPE_FULL_SNAPSHOT
	endpointAdded    = registrarv1.WatchEndpointsResponse_EVENT_TYPE_ENDPOINT_ADDED
	endpointRemoved  = registrarv1.WatchEndpointsResponse_EVENT_TYPE_ENDPOINT_REMOVED
	endpointUpdated  = registrarv1.WatchEndpointsResponse_EVENT_TYPE_ENDPOINT_UPDATED
	snapshotComplete = registrarv1.WatchEndpointsResponse_EVENT_TYPE_SNAPSHOT_COMPLETE
	serviceAdded     = registrarv1.WatchEndpointsResponse_EVENT_TYPE_SERVICE_ADDED
	serviceRemoved   = registrarv1.WatchEndpointsResponse_EVENT_TYPE_SERVICE_REMOVED
)

type eventType = registrarv1.WatchEndpointsResponse_EventType

// endpoint is immutable, so that watchers share it and read it without a lock.
type endpoint struct {
	service  string
	protocol registryv1.Service_Protocol
	message  *registryv1.ServiceEndpoint
	digest   digest
}

func compareEndpoints(a, b *endpoint) int {
	return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.message.GetIp(), b.message.GetIp()), cmp.Compare(a.protocol, b.protocol))
}

func (e *endpoint) event(kind eventType) event { return event{kind, e.service, e} }

// event is one message of a stream. Catalog events and markers have no endpoint, and pass any filter.
type event struct {
	kind     eventType
	service  string
	endpoint *endpoint
}

func (e event) message(version string) *registrarv1.WatchEndpointsResponse {
	message := &registrarv1.WatchEndpointsResponse{Type: e.kind, ServiceName: e.service, Version: version}
	if e.endpoint != nil {
		message.Protocol, message.Endpoint = e.endpoint.protocol, e.endpoint.message
	}
	return message
}

// batch leads from one version to the next: endpoint events, then catalog events. It is immutable,
// and the queues of all watchers share it.
type batch struct {
	events  []event
	version string
}

func marker(version string) *batch {
	return &batch{events: []event{{kind: snapshotComplete}}, version: version}
}
