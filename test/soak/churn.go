package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// churn disturbs pods at random, one disturbance at a time for each of the fleet's places.
type churn struct {
	fleet  *rig.Fleet
	roster roster
	places []place

	replaced, flapped, stuck atomic.Int64
}

type place struct {
	busy atomic.Bool
	pod  *rig.Pod
}

func newChurn(fleet *rig.Fleet) *churn {
	return &churn{fleet: fleet, places: make([]place, fleet.Pods)}
}

func (c *churn) start(ctx context.Context) error {
	return rig.Each(ctx, "pods started", len(c.places), rig.Workers, func(ctx context.Context, i int) error {
		c.places[i].pod = c.fleet.NewPod(i)
		return c.launch(ctx, c.places[i].pod)
	})
}

func (c *churn) run(ctx context.Context, perSecond int, end time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	disturbances := []func(context.Context, int) error{c.roll, c.crash, c.flap}
	for time.Now().Before(end) && rig.Sleep(ctx, time.Second/time.Duration(perSecond)) == nil {
		i := rand.IntN(len(c.places))
		if !c.places[i].busy.CompareAndSwap(false, true) {
			continue
		}
		group.Go(func() error {
			err := disturbances[rand.IntN(len(disturbances))](ctx, i)
			if errors.Is(err, context.DeadlineExceeded) {
				// The place stays busy, which leaves the pod as evidence.
				log.Printf("  STUCK: %v", err)
				c.stuck.Add(1)
				return nil
			}
			c.places[i].busy.Store(false)
			return err
		})
	}
	return group.Wait()
}

func (c *churn) launch(ctx context.Context, pod *rig.Pod) error {
	if err := c.fleet.Start(ctx, pod); err != nil {
		return err
	}
	c.roster.serving(pod)
	return nil
}

// roll replaces a pod as a Deployment does: the new one is ready before the old one terminates.
func (c *churn) roll(ctx context.Context, i int) error {
	old, next := c.places[i].pod, c.fleet.NewPod(i)
	if err := c.launch(ctx, next); err != nil {
		return err
	}
	c.places[i].pod = next
	c.replaced.Add(1)
	c.roster.stopped(old)
	return c.fleet.Retire(ctx, old)
}

// crash deletes a pod with no grace, and at once gives its address to the next.
func (c *churn) crash(ctx context.Context, i int) error {
	old, next := c.places[i].pod, c.fleet.NewPod(i)
	next.IP, c.places[i].pod = old.IP, next
	c.replaced.Add(1)
	c.roster.passing(old)
	if err := c.fleet.Remove(ctx, old); err != nil {
		return err
	}
	return c.launch(ctx, next)
}

// flap fails a pod's probe until its gate has closed.
func (c *churn) flap(ctx context.Context, i int) error {
	pod := c.places[i].pod
	c.flapped.Add(1)
	c.roster.passing(pod)
	for _, ready := range []bool{false, true} {
		if err := c.fleet.Turn(ctx, pod, ready); err != nil {
			return err
		}
	}
	c.roster.serving(pod)
	return nil
}
