package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

const (
	latencySamples = 200
	// latencyGap lets the writes that follow one change end before the next.
	latencyGap = 60 * time.Millisecond
)

// percentile returns the nearest rank, in milliseconds.
func percentile(samples []time.Duration, p float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	rank := int(math.Ceil(p*float64(len(samples))/100)) - 1
	return slices.Sorted(slices.Values(samples))[rank].Seconds() * 1000
}

// sample returns n pods from all over the fleet.
func (b *bench) sample(n int) []*rig.Pod {
	pods := make([]*rig.Pod, n)
	for i := range pods {
		pods[i] = b.members[i*b.pods/n]
	}
	return pods
}

// change is the way of one readiness write: when it was sent, seen by the bare watcher, and felt by Nacos.
type change struct{ sent, seen, arrived time.Time }

// follow waits for a write that was sent to reach both the watcher and Nacos.
func (b *bench) follow(ctx context.Context, pod *rig.Pod, ready bool, sent time.Time) (c change, err error) {
	op := nacos.OpDeregister
	if ready {
		op = nacos.OpRegister
	}
	c.sent = sent
	if c.arrived, err = b.wire.await(ctx, pod, op, sent); err != nil {
		return c, err
	}
	err = testenv.Await(ctx, func() error {
		if c.seen = b.fleet.Seen(pod).ReadyAt; c.seen.Before(sent) {
			return fmt.Errorf("the watcher has not seen pod %s change", pod.Name)
		}
		return nil
	})
	return c, err
}

// latency turns pods unready, one at a time, and then ready again. Each write is its own floor.
func (b *bench) latency(ctx context.Context) error {
	pods := b.sample(min(latencySamples, b.pods/2))
	for _, way := range []struct {
		name  string
		ready bool
	}{{"Unready write to deregistration", false}, {"Ready write to registration", true}} {
		var floor, ours []time.Duration
		for _, pod := range pods {
			sent := time.Now()
			if err := b.fleet.Report(ctx, pod, way.ready); err != nil {
				return err
			}
			if err := rig.Sleep(ctx, latencyGap); err != nil {
				return err
			}
			c, err := b.follow(ctx, pod, way.ready, sent)
			if err != nil {
				return err
			}
			floor, ours = append(floor, c.seen.Sub(c.sent)), append(ours, c.arrived.Sub(c.sent))
		}
		b.report.Add(
			rig.Plain(way.name+", median", percentile(ours, 50), "ms").Within(1.5, percentile(floor, 50)),
			rig.Plain(way.name+", p99", percentile(ours, 99), "ms").Within(3, percentile(floor, 99)),
		)
	}
	return b.Writes.Settle(ctx)
}
