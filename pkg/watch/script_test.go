package watch_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script plays the server to a running client, one message at a time, inside a synctest bubble.
type script struct {
	grpc.ClientConnInterface
	*watch.Client
	t        *testing.T
	requests chan *registrarv1.WatchEndpointsRequest
	events   chan *registrarv1.WatchEndpointsResponse
	endings  chan error
	result   chan error
	changes  []watch.Change
}

func play(t *testing.T, filter watch.Filter, test func(*testing.T, *script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{
			t:        t,
			requests: make(chan *registrarv1.WatchEndpointsRequest, 1),
			events:   make(chan *registrarv1.WatchEndpointsResponse),
			endings:  make(chan error),
			result:   make(chan error, 1),
		}
		var err error
		s.Client, err = watch.NewClient(s, watch.Options{
			Filter:   filter,
			OnChange: func(change watch.Change) { s.changes = append(s.changes, change) },
		})
		if err != nil {
			t.Fatal(err)
		}
		go func() { s.result <- s.Run(t.Context()) }()
		test(t, s)
	})
}

func (s *script) NewStream(ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return scriptedStream{script: s, ctx: ctx}, nil
}

type scriptedStream struct {
	grpc.ClientStream
	script *script
	ctx    context.Context
}

func (scriptedStream) CloseSend() error { return nil }

func (s scriptedStream) SendMsg(request any) error {
	s.script.requests <- proto.CloneOf(request.(*registrarv1.WatchEndpointsRequest))
	return nil
}

func (s scriptedStream) RecvMsg(into any) error {
	select {
	case event := <-s.script.events:
		proto.Merge(into.(proto.Message), event)
		return nil
	case err := <-s.script.endings:
		return err
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	}
}

func (s *script) parse(text string, into proto.Message) {
	s.t.Helper()
	if err := prototext.Unmarshal([]byte(text), into); err != nil {
		s.t.Fatal(err)
	}
}

// expectRequest waits for the next stream, and compares its request apart from the random instance.
func (s *script) expectRequest(text string) {
	s.t.Helper()
	got := <-s.requests
	if got.GetInstance() == "" {
		s.t.Error("the request names no instance")
	}
	want := &registrarv1.WatchEndpointsRequest{}
	s.parse(text, want)
	if want.Instance = got.GetInstance(); !proto.Equal(got, want) {
		s.t.Fatalf("requested {%v}, want {%v}", got, want)
	}
}

// send takes events written as "TYPE [service [ip]] [@version]".
func (s *script) send(events ...string) {
	s.t.Helper()
	for _, short := range events {
		short, version, _ := strings.Cut(short, "@")
		words := append(strings.Fields(short), "", "")
		text := fmt.Sprintf("type: EVENT_TYPE_%s service_name: %q version: %q", words[0], words[1], version)
		if words[2] != "" {
			text += fmt.Sprintf(" protocol: PROTOCOL_HTTP endpoint {ip: %q}", words[2])
		}
		event := &registrarv1.WatchEndpointsResponse{}
		s.parse(text, event)
		s.events <- event
	}
	synctest.Wait()
}

func (s *script) end(code codes.Code) {
	s.endings <- status.Error(code, "as scripted")
	synctest.Wait()
}

// expectCache compares the cache, written as "version map[service:[ips]] [catalog]".
func (s *script) expectCache(want string) {
	s.t.Helper()
	snapshot, ips := s.Snapshot(), map[string][]string{}
	for service := range snapshot.Endpoints {
		for _, endpoint := range s.Endpoints(service) {
			ips[service] = append(ips[service], endpoint.GetIp())
		}
	}
	if got := fmt.Sprintf("%s %v %v", snapshot.Version, ips, s.Catalog()); got != want {
		s.t.Fatalf("the cache is %q, want %q", got, want)
	}
}
