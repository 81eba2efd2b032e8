package controllers

import (
	"context"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
)

const (
	gaugeInterval  = 5 * time.Second
	reviewInterval = time.Minute
)

// Lead takes the leases over, and runs the reconcilers until the term ends.
func (c *controller) Lead(term context.Context) {
	defer c.pause()
	for {
		err := c.takeOver(term)
		if err == nil {
			break
		}
		select {
		case <-term.Done():
			return
		case <-time.After(time.Second):
			c.log.Error(err, "Cannot take over yet")
		}
	}
	gauges, reviews := time.Tick(gaugeInterval), time.Tick(reviewInterval)
	for {
		select {
		case <-term.Done():
			return
		case <-gauges:
			c.updateGauges()
		case <-reviews:
			c.review()
		}
	}
}

// Renewed implements leader.Candidate.
func (c *controller) Renewed() { c.keeper.LockRenewed() }

// StandDown leaves Nacos as it is, for the successor.
func (c *controller) StandDown() {
	c.keeper.StandDown()
	c.servers.Close()
	c.ledger.Reset()
	c.auditor.Review()
	clearGauges()
}

func (c *controller) pause() {
	c.term.Store(nil)
	c.keeper.Pause()
}

func (c *controller) takeOver(term context.Context) error {
	started := time.Now()
	if err := c.catchUp(term); err != nil {
		return err
	}
	var registrations v1alpha1.InstanceRegistrationList
	if err := c.client.List(term, &registrations); err != nil {
		return err
	}
	if err := c.connectAll(term, registrations.Items); err != nil {
		return err
	}
	inheritance := make([]lease.Inheritance, len(registrations.Items))
	for i := range registrations.Items {
		wish, err := c.planner.Wish(term, &registrations.Items[i])
		if err != nil {
			return err
		}
		inheritance[i] = lease.Inheritance{Stored: &registrations.Items[i], Wish: wish}
	}
	c.keeper.TakeOver(inheritance)
	c.term.Store(&term)
	c.enqueueEverything(registrations.Items)
	c.log.Info("Took over", "registrations", len(inheritance), "took", time.Since(started).Round(time.Millisecond).String())
	return nil
}

// connectAll opens a connection to every server that has, or may have, an entry of ours.
func (c *controller) connectAll(ctx context.Context, registrations []v1alpha1.InstanceRegistration) error {
	var servers v1alpha1.NacosServerList
	if err := c.client.List(ctx, &servers); err != nil {
		return err
	}
	for i := range servers.Items {
		if _, err := c.connector.Reconcile(ctx, key{Name: servers.Items[i].Name}); err != nil {
			return err
		}
	}
	// A damaged ledger must not keep the leases from beating. Its own loop goes on trying.
	if _, err := c.ledger.Load(ctx); err != nil {
		c.log.Error(err, "Cannot read the ledger")
	}
	for i := range registrations {
		entry := lease.StoredEntry(&registrations[i])
		if entry == nil || c.servers.Get(entry.Service.Server) != nil {
			continue
		}
		if _, err := c.servers.Connect(ctx, server.Settings{ID: entry.Service.Server}); err != nil {
			c.log.Error(err, "Cannot connect to a server that status names", "server", entry.Service.Server.Name)
		}
	}
	return nil
}

// enqueueEverything makes up for the work that was dropped between terms. It takes the registrations that
// the keeper was given as well as the present ones, since one may have been deleted in between.
func (c *controller) enqueueEverything(inherited []v1alpha1.InstanceRegistration) {
	for _, registrations := range [][]v1alpha1.InstanceRegistration{inherited, c.allRegistrations()} {
		c.replan(registrations)
		for i := range registrations {
			c.generation.add(kube.PodOf(&registrations[i]))
		}
	}
	for _, pod := range c.pods.All() {
		if pod.Gated {
			c.gates.add(pod.Key())
		}
		if len(c.policies.Selecting(pod)) > 0 {
			c.generation.add(pod.Key())
		}
	}
	c.recountAll()
	for _, object := range c.allServers() {
		c.connections.add(key{Name: object.Name})
	}
	c.auditor.Review()
	for _, service := range c.auditor.Following() {
		c.auditSoon(service)
	}
	c.ledgerChanged(true)
	if c.nodes.MostLookLost() {
		c.reportCensus()
	}
}

// review drops the services and connections that nothing needs any more, and restores a deleted ledger.
func (c *controller) review() {
	for _, service := range c.auditor.Review() {
		c.auditSoon(service)
	}
	// The pool is read first, so that a server created meanwhile is not taken for one that is gone.
	connections := c.servers.All()
	needed := map[server.ID]bool{}
	for _, service := range c.auditor.Following() {
		needed[service.Server] = true
	}
	for _, object := range c.allServers() {
		settings, _ := server.SettingsOf(&object)
		needed[settings.ID] = true
	}
	for _, connection := range connections {
		if id := connection.Settings().ID; !needed[id] {
			c.servers.Drop(id)
		}
	}
	c.ledgerChanged(false)
}
