package watch

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/prototext"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func check(t reporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func expectStatus(t reporter, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("got %v, want %s with %q", err, code, text)
	}
}

// replica is a real gRPC server.
type replica struct {
	*Server
	t reporter
	// stop may be called before the test's end.
	stop func()
	dial func() *grpc.ClientConn
}

func serve(t reporter, listener net.Listener, o Options) *replica {
	server, err := NewServer(logr.Discard(), "east", o)
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()
	r := &replica{Server: server, t: t, stop: sync.OnceFunc(func() {
		cancel()
		check(t, <-served)
	})}
	t.Cleanup(r.stop)
	return r
}

// inMemory returns an unsynced replica with no network, so that it can run in a synctest bubble.
func inMemory(t reporter, maxWatchers int) *replica {
	listener := bufconn.Listen(16 << 10)
	r := serve(t, listener, Options{Insecure: true, MaxWatchers: maxWatchers})
	r.dial = func() *grpc.ClientConn {
		conn, err := watch.Dial("passthrough:///replica", insecure.NewCredentials(),
			grpc.WithStaticStreamWindowSize(64<<10),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	return r
}

// inBubble runs a test, in fake time, on a synced replica that lists one endpoint each of shop/a and shop/b.
func inBubble(t *testing.T, test func(*testing.T, *replica)) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t, 10)
		r.list("a-0", "a", "10.0.0.1:80")
		r.list("b-0", "b", "10.0.0.2:80")
		r.MarkSynced()
		test(t, r)
	})
}

func (r *replica) client() registrarv1.RegistrarServiceClient {
	return registrarv1.NewRegistrarServiceClient(r.dial())
}

func (r *replica) list(name, service, address string) {
	r.Set(watchtest.Registration(name, service, address))
}

func (r *replica) unlist(name string) {
	r.Delete(types.NamespacedName{Namespace: watchtest.Namespace, Name: name})
}

func (r *replica) version() string {
	_, version := r.hub.list()
	return version
}

// expectMetrics compares the samples that are not zero, written as "name[/reason]=value".
func (r *replica) expectMetrics(want string) {
	r.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.hub.metrics)
	if got := watchSamples(r.t, registry); got != want {
		r.t.Fatalf("the metrics are %q, want %q", got, want)
	}
}

func watchSamples(t reporter, registry prometheus.Gatherer) string {
	families, err := registry.Gather()
	check(t, err)
	var samples []string
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name, ours := strings.CutPrefix(family.GetName(), "nacos_registrar_watch_")
			for _, label := range metric.GetLabel() {
				name += "/" + label.GetValue()
			}
			if value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue(); ours && value != 0 {
				samples = append(samples, fmt.Sprint(name, "=", value))
			}
		}
	}
	return strings.Join(samples, " ")
}

// stream reads a watch only when it is told to.
type stream struct {
	grpc.ServerStreamingClient[registrarv1.WatchEndpointsResponse]
	t      reporter
	cancel context.CancelFunc
}

// watch opens a stream on a connection of its own. The request is in protobuf's text format.
func (r *replica) watch(request string) *stream { return openStream(r.t, r.client(), request) }

func openStream(t reporter, client registrarv1.RegistrarServiceClient, text string) *stream {
	t.Helper()
	request := &registrarv1.WatchEndpointsRequest{}
	check(t, prototext.Unmarshal([]byte(text), request))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // A missing event fails the test.
	events, err := client.WatchEndpoints(ctx, request)
	check(t, err)
	return &stream{events, t, cancel}
}

// describe writes an event as "TYPE [service [protocol ip]] [@version] [extended]".
func describe(event *registrarv1.WatchEndpointsResponse) string {
	words := []string{strings.TrimPrefix(event.GetType().String(), "EVENT_TYPE_"), event.GetServiceName()}
	if event.GetEndpoint() != nil {
		words = append(words, strings.TrimPrefix(event.GetProtocol().String(), "PROTOCOL_"), event.GetEndpoint().GetIp())
	}
	if event.GetVersion() != "" {
		words = append(words, "@"+event.GetVersion())
	}
	if event.GetExtended() {
		words = append(words, "extended")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// untilVersion reads an opening or a batch.
func (s *stream) untilVersion() (events []string) {
	s.t.Helper()
	for {
		event, err := s.Recv()
		check(s.t, err)
		if events = append(events, describe(event)); event.GetVersion() != "" {
			return events
		}
	}
}

func (s *stream) opened() *stream {
	s.t.Helper()
	s.untilVersion()
	return s
}

func (s *stream) expect(want ...string) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.untilVersion()); diff != "" {
		s.t.Fatalf("events (-want +got):\n%s", diff)
	}
}

// ending reads past all that is left.
func (s *stream) ending() error {
	for {
		if _, err := s.Recv(); err != nil {
			return err
		}
	}
}

// runClient runs the project's client until the test ends.
func runClient(t reporter, conn grpc.ClientConnInterface, filter watch.Filter) *watch.Client {
	client, err := watch.NewClient(conn, watch.Options{Filter: filter})
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- client.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		check(t, <-ended)
	})
	return client
}
