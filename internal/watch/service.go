package watch

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// maxNameBytes bounds each part of a watcher's name. A node's name fits.
const maxNameBytes = 253

// service implements the protocol's calls.
type service struct {
	registrarv1.UnimplementedRegistrarServiceServer
	hub    *hub
	config *configReplies
	log    logr.Logger
}

func (s service) WatchEndpoints(request *registrarv1.WatchEndpointsRequest, stream grpc.ServerStreamingServer[registrarv1.WatchEndpointsResponse]) error {
	if err := checkLimits(request); err != nil {
		return err
	}
	w := newWatcher(stream.Context(), request)
	defer w.end(nil)
	err := s.watch(w, claimOf(request), stream.Send)
	if status.Code(err) == codes.DataLoss {
		s.log.Info("Dropped a watcher", "reason", status.Convert(err).Message(),
			"identity", w.key.identity, "cluster", w.key.cluster, "node", w.key.node, "instance", w.key.instance)
	}
	return err
}

func (s service) watch(w *watcher, c claim, send sendFunc) error {
	if err := s.hub.admit(w); err != nil {
		return err
	}
	defer s.hub.leave(w)
	if err := s.hub.awaitSync(w.ctx); err != nil {
		return err
	}
	first, err := s.hub.subscribe(w, c)
	if err != nil {
		return err
	}
	return w.serve(s.hub, first, send)
}

func checkLimits(request *registrarv1.WatchEndpointsRequest) error {
	return cmp.Or(
		checkName("cluster_name", request.GetClusterName()),
		checkName("node_name", request.GetNodeName()),
		checkName("instance", request.GetInstance()),
		checkServices("filter.services", request.GetFilter().GetServices()),
		checkServices("partial_resume.services", request.GetPartialResume().GetServices()))
}

func checkName(field, name string) error {
	if len(name) > maxNameBytes {
		return status.Errorf(codes.InvalidArgument, "%s has %d bytes: shorten it to %d", field, len(name), maxNameBytes)
	}
	return nil
}

func checkServices(field string, services []string) error {
	if len(services) > watch.MaxFilterServices {
		return status.Errorf(codes.InvalidArgument, "%s has %d services: name at most %d, or leave it out to get all",
			field, len(services), watch.MaxFilterServices)
	}
	return nil
}

func (s service) ListAllEndpoints(ctx context.Context, request *registrarv1.ListAllEndpointsRequest) (*registrarv1.ListAllEndpointsResponse, error) {
	if err := s.hub.awaitSync(ctx); err != nil {
		return nil, err
	}
	endpoints, version := s.hub.list()
	endpoints = slices.DeleteFunc(endpoints, func(e *endpoint) bool { return e.protocol != request.GetProtocol() })
	slices.SortFunc(endpoints, compareEndpoints)
	services := map[string]*registrarv1.ServiceEndpoints{}
	for _, e := range endpoints {
		if services[e.service] == nil {
			services[e.service] = &registrarv1.ServiceEndpoints{}
		}
		services[e.service].Endpoints = append(services[e.service].Endpoints, e.message)
	}
	return &registrarv1.ListAllEndpointsResponse{Services: services, Version: version}, nil
}

func (s service) ListAllConfig(context.Context, *registrarv1.ListAllConfigRequest) (*registrarv1.ListAllConfigResponse, error) {
	return s.config.current()
}

func (service) RegisterEndpoint(context.Context, *registrarv1.RegisterEndpointRequest) (*registrarv1.RegisterEndpointResponse, error) {
	return nil, status.Error(codes.FailedPrecondition,
		"this server only reads: create an InstanceRegistration, and its pod is listed while it is ready")
}

func (service) UnregisterEndpoint(context.Context, *registrarv1.UnregisterEndpointRequest) (*registrarv1.UnregisterEndpointResponse, error) {
	return nil, status.Error(codes.FailedPrecondition,
		"this server only reads: suspend or delete the endpoint's InstanceRegistration")
}
