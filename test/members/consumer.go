package main

import (
	"context"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// consumer reads the KeepServing services from each live member in turn.
type consumer struct {
	members []*nacos.Client
	dead    []atomic.Bool
}

type tally struct{ read, lacking, failed int }

func newConsumer(urls []string) (*consumer, error) {
	c := &consumer{dead: make([]atomic.Bool, len(urls))}
	for _, url := range urls {
		member, err := nacos.NewClient(nacos.Config{URL: url})
		if err != nil {
			return nil, err
		}
		c.members = append(c.members, member)
	}
	return c, nil
}

func (c *consumer) setLive(member int, live bool) { c.dead[member].Store(!live) }

// run has ten services and three members, so it reads every service from every member every three seconds.
func (c *consumer) run(ctx context.Context) (t tally) {
	for i := 0; rig.Sleep(ctx, 100*time.Millisecond) == nil; i++ {
		member, service := i%len(c.members), rig.Service(i%keptServices)
		if c.dead[member].Load() {
			continue
		}
		entries, err := c.members[member].List(ctx, service)
		if err != nil {
			if ctx.Err() == nil && !c.dead[member].Load() {
				log.Printf("  Member %d cannot list %s: %v", member, service.Name, err)
				t.failed++
			}
			continue
		}
		listed := len(entries)
		healthy := len(slices.DeleteFunc(entries, func(entry nacos.Entry) bool { return !entry.Healthy }))
		if t.read++; healthy < podsPerService {
			log.Printf("  GAP: member %d lists %d pods of %s, of which %d are healthy", member, listed, service.Name, healthy)
			t.lacking++
		}
	}
	return t
}
