package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

const (
	peers           = 10
	servicesPerPeer = 100
	pollers         = 1000
	pollInterval    = 10 * time.Second
	pollRounds      = 3
)

type routesResult struct {
	Call          latency `json:"call"`
	ReplyKiB      float64 `json:"replyKiB"`
	CallCPUMicros float64 `json:"callCPUMicros"`
	CPUPercent    float64 `json:"cpuPercent"`
}

// ReadPeers hands the table every peer's document, as a poll of Nacos would. The first differs in each round.
func (c *Child) ReadPeers(round int, _ *struct{}) error { //nolint:unparam // net/rpc demands the result.
	sources := make([]routes.Source, peers)
	for i := range sources {
		sources[i] = routes.Source{Server: "default", Origin: fmt.Sprintf("6f1c2a9e-3b7d-4c58-9a10-%012d", i)}
	}
	c.routes.Expect(sources...)
	for i, source := range sources {
		names := make([]string, servicesPerPeer)
		for n := range names {
			names[n] = fmt.Sprintf("service-%03d", i*servicesPerPeer+n)
		}
		document := watchtest.RoutesDocument(names...)
		if i == 0 {
			document = strings.Replace(document, "/v2", fmt.Sprint("/v", round), 1)
		}
		c.routes.Record(source, document, nil, time.Now())
	}
	return nil
}

func (r *routesResult) measureOn(child *rpc.Client, certs certificates) error {
	var address string
	if err := child.Call("Child.Start", Scenario{}, &address); err != nil {
		return err
	}
	clients := make([]*watch.Client, pollers)
	for i := range clients {
		conn, err := watch.Dial(address, certs.client)
		if err != nil {
			return err
		}
		defer conn.Close()
		if clients[i], err = watch.NewClient(conn, watch.Options{}); err != nil {
			return err
		}
	}
	// The first round makes the connections, and is not counted.
	var before, after time.Duration
	if err := errors.Join(pollRound(child, 0, clients, make(chan time.Duration, pollers)), child.Call("Child.CPU", struct{}{}, &before)); err != nil {
		return err
	}
	began, delays := time.Now(), make(chan time.Duration, pollRounds*pollers)
	for round := range pollRounds {
		if err := pollRound(child, round+1, clients, delays); err != nil {
			return err
		}
	}
	if err := child.Call("Child.CPU", struct{}{}, &after); err != nil {
		return err
	}
	r.CPUPercent = 100 * (after - before).Seconds() / time.Since(began).Seconds()
	r.CallCPUMicros = (after - before).Seconds() * 1e6 / (pollRounds * pollers)
	projections, err := clients[0].Routes(context.Background())
	if err != nil {
		return err
	}
	r.ReplyKiB = float64(proto.Size(&registrarv1.ListAllConfigResponse{Projections: projections})) / 1024
	r.Call, err = collect(delays, cap(delays))
	return err
}

// pollRound has each client ask once, spread evenly over the interval.
func pollRound(child *rpc.Client, round int, clients []*watch.Client, delays chan<- time.Duration) error {
	if err := child.Call("Child.ReadPeers", round, &struct{}{}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var calls errgroup.Group
	pace(pollInterval, len(clients), func(i int) {
		calls.Go(func() error {
			asked := time.Now()
			projections, err := clients[i].Routes(ctx)
			if delays <- time.Since(asked); err == nil && len(projections) != peers*servicesPerPeer {
				return fmt.Errorf("a reply has %d projections", len(projections))
			}
			return err
		})
	})
	return calls.Wait()
}

func (r *routesResult) print(out io.Writer) error {
	_, err := fmt.Fprintf(out, "ListAllConfig, %d services from %d peers, %d clients every %s: server CPU %.1f%% of a core, %.0f us for each reply of %.0f KiB; p50 %.2f ms, p99 %.2f ms\n",
		peers*servicesPerPeer, peers, pollers, pollInterval, r.CPUPercent, r.CallCPUMicros, r.ReplyKiB, r.Call.P50Millis, r.Call.P99Millis)
	return err
}
