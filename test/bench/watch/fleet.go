package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// watcher keeps no cache: ten thousand of them in one process would measure its garbage collector.
type watcher struct {
	conn    *grpc.ClientConn
	request *registrarv1.WatchEndpointsRequest
	stream  grpc.ServerStreamingClient[registrarv1.WatchEndpointsResponse]
}

type fleet struct {
	watchers []*watcher
	failures chan error
}

// newFleet gives each watcher a run of services. The first watchers share out the hot ones.
func newFleet(s Scenario, address string, certs certificates) (*fleet, error) {
	const hotRuns, coldRuns = hotServices / servicesPerWatcher, (services - hotServices) / servicesPerWatcher
	f := &fleet{failures: make(chan error, s.Watchers)}
	for i := range s.Watchers {
		run := hotRuns + i%coldRuns
		if i < hotRuns*s.Interested {
			run = i % hotRuns
		}
		filter := &registrarv1.ServiceFilter{}
		for n := range servicesPerWatcher {
			filter.Services = append(filter.Services, watch.ServiceName(watchtest.Namespace, serviceOf(run*servicesPerWatcher+n)))
		}
		conn, err := watch.Dial(address, certs.client)
		if err != nil {
			return f, err
		}
		f.watchers = append(f.watchers, &watcher{
			conn:    conn,
			request: &registrarv1.WatchEndpointsRequest{ClusterName: "bench", NodeName: fmt.Sprint("node-", i), Filter: filter},
		})
	}
	return f, nil
}

func (f *fleet) close() {
	for _, w := range f.watchers {
		w.conn.Close()
	}
}

// open reads a new stream up to its marker, and counts the messages.
func (w *watcher) open(ctx context.Context, version string) (marker string, messages int64, err error) {
	w.request.LastVersion = version
	if w.stream, err = registrarv1.NewRegistrarServiceClient(w.conn).WatchEndpoints(ctx, w.request); err != nil {
		return "", 0, err
	}
	for ; marker == "" && err == nil; messages++ {
		var event *registrarv1.WatchEndpointsResponse
		event, err = w.stream.Recv()
		marker = event.GetVersion()
	}
	return marker, messages, err
}

// snapshot takes a full snapshot, hangs up, and returns its version.
func (w *watcher) snapshot(ctx context.Context) (string, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	version, _, err := w.open(ctx, "")
	return version, err
}

// resume opens every stream with the current version, and returns the mean number of messages that took.
func (f *fleet) resume(ctx context.Context, fresh bool) (float64, error) {
	version, err := f.watchers[0].snapshot(ctx)
	if err != nil {
		return 0, err
	}
	var total atomic.Int64
	var group errgroup.Group
	group.SetLimit(32)
	for _, w := range f.watchers {
		group.Go(func() error {
			if fresh {
				if _, err := w.snapshot(ctx); err != nil {
					return err
				}
			}
			_, messages, err := w.open(ctx, version)
			total.Add(messages)
			return err
		})
	}
	err = group.Wait()
	return float64(total.Load()) / float64(len(f.watchers)), err
}

// follow reads every stream until it ends, and reports how long each change took to arrive.
func (f *fleet) follow(delays chan<- time.Duration) {
	for _, w := range f.watchers {
		go func() {
			for {
				event, err := w.stream.Recv()
				if err != nil {
					f.failures <- err
					return
				}
				if seen, err := strconv.ParseInt(event.GetEndpoint().GetMetadata()[seenKey], 10, 64); err == nil {
					delays <- time.Since(time.Unix(0, seen))
				}
			}
		}()
	}
}

// failure returns why a stream has ended, if one has.
func (f *fleet) failure() error {
	select {
	case err := <-f.failures:
		return err
	default:
		return nil
	}
}
