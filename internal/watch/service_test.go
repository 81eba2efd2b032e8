package watch

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

func TestListAllEndpointsMatchesTheProtocolExactly(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		tcp := watchtest.Registration("a-1", "a", "10.0.0.3:80")
		tcp.Status.Instance.Metadata = map[string]string{"protocol": "tcp"}
		r.Set(tcp)
		r.list("b-1", "b", "10.0.0.1:80")
		for protocol, want := range map[registryv1.Service_Protocol]map[string][]string{
			registryv1.Service_PROTOCOL_HTTP:        {"shop/a": {"10.0.0.1"}, "shop/b": {"10.0.0.1", "10.0.0.2"}},
			registryv1.Service_PROTOCOL_TCP:         {"shop/a": {"10.0.0.3"}},
			registryv1.Service_PROTOCOL_UNSPECIFIED: {},
		} {
			response, err := r.client().ListAllEndpoints(t.Context(), &registrarv1.ListAllEndpointsRequest{Protocol: protocol})
			check(t, err)
			got := map[string][]string{}
			for service, endpoints := range response.GetServices() {
				got[service] = nil
				for _, endpoint := range endpoints.GetEndpoints() {
					got[service] = append(got[service], endpoint.GetIp())
				}
			}
			if diff := cmp.Diff(want, got); diff != "" || response.GetVersion() != r.version() {
				t.Errorf("%s, at version %q:\n%s", protocol, response.GetVersion(), diff)
			}
		}
	})
}

func TestAPodWithAnHTTPAndATCPPortIsUnderBothProtocols(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		s := r.watch(`filter {services: "shop/a"}`).opened()
		tcp := watchtest.Registration("a-0-tcp", "a", "10.0.0.1:9000")
		tcp.Status.Instance.Metadata = map[string]string{"protocol": "tcp"}
		r.Set(tcp)
		s.expect("ENDPOINT_ADDED shop/a TCP 10.0.0.1 @" + r.version())
		for protocol, port := range map[registryv1.Service_Protocol]uint32{registryv1.Service_PROTOCOL_HTTP: 80, registryv1.Service_PROTOCOL_TCP: 9000} {
			response, err := r.client().ListAllEndpoints(t.Context(), &registrarv1.ListAllEndpointsRequest{Protocol: protocol})
			check(t, err)
			if got := response.GetServices()["shop/a"].GetEndpoints(); len(got) != 1 || got[0].GetPort() != port || len(got[0].GetPorts()) != 1 {
				t.Errorf("%s has the endpoints %v, want one with port %d alone", protocol, got, port)
			}
		}
		r.unlist("a-0")
		s.expect("ENDPOINT_REMOVED shop/a HTTP 10.0.0.1 @" + r.version())
	})
}

func TestTheServerOnlyReads(t *testing.T) {
	inBubble(t, func(t *testing.T, r *replica) {
		_, err := r.client().RegisterEndpoint(t.Context(), &registrarv1.RegisterEndpointRequest{ServiceName: "shop/a"})
		expectStatus(t, err, codes.FailedPrecondition, "InstanceRegistration")
		_, err = r.client().UnregisterEndpoint(t.Context(), &registrarv1.UnregisterEndpointRequest{ServiceName: "shop/a", Ips: []string{"10.0.0.1"}})
		expectStatus(t, err, codes.FailedPrecondition, "InstanceRegistration")
		config, err := r.client().ListAllConfig(t.Context(), &registrarv1.ListAllConfigRequest{})
		if err != nil || len(config.GetProjections()) != 0 {
			t.Errorf("ListAllConfig returned %v, %v", config, err)
		}
	})
}

func servicesField(count int) string { return strings.Repeat(`services: "shop/a" `, count) }

func TestOversizedRequestsAreRefusedWithoutWaitingForTheSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t, 1)
		long := strings.Repeat("x", 254)
		for want, request := range map[string]string{
			"cluster_name has 254 bytes":                fmt.Sprintf("cluster_name: %q", long),
			"node_name has 254 bytes":                   fmt.Sprintf("node_name: %q", long),
			"instance has 254 bytes":                    fmt.Sprintf("instance: %q", long),
			"filter.services has 1025 services":         "filter {" + servicesField(1025) + "}",
			"partial_resume.services has 1025 services": "partial_resume {" + servicesField(1025) + "}",
		} {
			expectStatus(t, r.watch(request).ending(), codes.InvalidArgument, want)
		}
		huge := fmt.Sprintf("last_version: %q", strings.Repeat("x", 1<<20))
		expectStatus(t, r.watch(huge).ending(), codes.ResourceExhausted, "1048576")

		r.MarkSynced()
		r.watch(fmt.Sprintf("node_name: %q filter {%s}", long[1:], servicesField(1024))).expect("SNAPSHOT_COMPLETE @" + r.version())
	})
}

func TestTheWatcherLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t, 1)
		first := r.watch(`node_name: "n"`)
		synctest.Wait()
		expectStatus(t, r.watch(`node_name: "m"`).ending(), codes.ResourceExhausted, "--watch-max-watchers")

		second := r.watch(`node_name: "n"`) // A watcher can always take its own place.
		expectStatus(t, first.ending(), codes.DataLoss, "a newer stream")
		r.MarkSynced()
		second.opened().cancel()
		synctest.Wait()
		r.watch(`node_name: "m"`).opened()
		r.expectMetrics("drops_total/limit=1 drops_total/replaced=1 watchers=1")
	})
}
