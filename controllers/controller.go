package controllers

import (
	"context"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/audit"
	"nacos-registrar.dev/nacos-registrar/controllers/gate"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/ledger"
	"nacos-registrar.dev/nacos-registrar/controllers/nodes"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/controllers/policy"
	"nacos-registrar.dev/nacos-registrar/controllers/registration"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/version"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const (
	// countingDelay gathers the changes to a policy's pods into one write of its status.
	countingDelay = 2 * time.Second
	// ledgerDelay gathers new ephemeral services, for which nothing waits, into one write of the ledger.
	ledgerDelay = time.Second
)

// world is all that the controller touches outside itself.
type world struct {
	// client reads from the cache, and writes only while the lock is fresh. live reads past the cache.
	client client.Client
	live   client.Reader
	pods   pods.Store
	events events.EventRecorder
	log    logr.Logger
	fresh  func() bool
	// transport replaces the network to Nacos in tests.
	transport http.RoundTripper
}

type key = types.NamespacedName

// controller is one replica.
type controller struct {
	world

	nodes    nodes.Census
	policies *policy.Index
	servers  *server.Pool
	ledger   *ledger.Ledger
	keeper   *lease.Keeper

	planner   *registration.Planner
	connector *server.Connector
	generator *policy.Generator
	auditor   *audit.Auditor

	// gauged has the servers for which gauges were last set.
	gauged map[string]lease.Count

	term term
	// The loops take the keys of registrations, pods, policies and servers, two or one for each kind.
	plans, statuses             *loop[key]
	gates, generation           *loop[key]
	policyStatuses              *loop[key]
	connections, serverStatuses *loop[key]
	audits                      *loop[server.Service]
	ledgerWrites                *loop[struct{}]
}

func newController(w world, options Options) *controller {
	c := &controller{world: w, policies: &policy.Index{Pods: w.pods}}
	c.servers = &server.Pool{
		Secrets: server.Secrets{Reader: w.client, Namespace: options.Namespace}, Transport: w.transport, OnProbe: c.serverProbed,
	}
	c.ledger = &ledger.Ledger{
		Live: w.live, Writer: w.client, Namespace: options.Namespace, Servers: c.servers,
		OnDirty:   c.ledgerChanged,
		OnSettled: func(registration key) { c.plans.add(registration) },
		OnFound:   c.auditSoon,
	}
	c.keeper = lease.NewKeeper(lease.Config{
		Servers: c.servers, Installation: options.InstallationID, Limits: options.Limits, Fresh: w.fresh,
		OnChange:  func(registration key) { c.statuses.add(registration) },
		OnFinding: func(registration key) { c.statuses.addLast(registration) },
		OnWrite:   c.auditAfterWrite,
		OnAbandon: c.deregistrationFailed,
	})

	c.planner = &registration.Planner{Cache: w.client, Pods: w.pods, Nodes: &c.nodes, Policies: c.policies, Ledger: c.ledger, Keeper: c.keeper}
	c.connector = &server.Connector{Cache: w.client, Pool: c.servers, OnConnect: func(name string) {
		c.serverStatuses.add(key{Name: name})
		c.ledgerChanged(false)
	}}
	c.generator = &policy.Generator{Client: w.client, Index: c.policies, OnRejection: c.recount}
	c.auditor = &audit.Auditor{Keeper: c.keeper, Servers: c.servers, Ledger: c.ledger, Interval: options.AuditInterval, OnSwept: c.orphansRemoved}
	info := v1alpha1.ControllerInfo{Version: version.Version, Namespace: options.Namespace, LeaderElection: options.LeaderElection}

	// The loops that wait for the API server get several workers; the others are bound by the processor.
	c.plans = newLoop(c, "registration-plan", 2, c.planner)
	c.statuses = newLoop(c, "registration-status", 8, &registration.StatusWriter{Client: w.client, Keeper: c.keeper, Events: w.events})
	c.gates = newLoop(c, "gate", 8, &gate.Reconciler{Client: w.client, Live: w.live, Policies: c.policies})
	c.generation = newLoop(c, "policy-generator", 4, c.generator)
	c.policyStatuses = newLoop(c, "policy-status", 1, &policy.StatusWriter{Client: w.client, Index: c.policies, Events: w.events})
	c.connections = newLoop(c, "server-connection", 1, c.connector)
	c.serverStatuses = newLoop(c, "server-status", 1, &server.StatusWriter{Client: w.client, Pool: c.servers, Events: w.events, Controller: info})
	c.audits = newLoop(c, "audit", 4, c.auditor)
	c.ledgerWrites = newLoop(c, "ledger", 1, reconcile.TypedFunc[struct{}](func(ctx context.Context, _ struct{}) (reconcile.Result, error) {
		return kube.Settle(c.ledger.Sync(ctx))
	}))
	return c
}

func newLoop[Key comparable](c *controller, name string, workers int, reconciler reconcile.TypedReconciler[Key]) *loop[Key] {
	return &loop[Key]{name: name, workers: workers, reconciler: reconciler, term: &c.term}
}

func (c *controller) keyedLoops() []*loop[key] {
	return []*loop[key]{c.plans, c.statuses, c.gates, c.generation, c.policyStatuses, c.connections, c.serverStatuses}
}

func (c *controller) recount(policy key) {
	c.policyStatuses.addAfter(kube.Rest(countingDelay, c.policies.Size(policy)), policy)
}

// recountAll is for rare events, which may change a condition, so a large policy waits no longer than a small one.
func (c *controller) recountAll() {
	for _, policy := range c.policies.All() {
		c.policyStatuses.addAfter(countingDelay, client.ObjectKeyFromObject(policy))
	}
}

func (c *controller) ledgerChanged(urgent bool) {
	if urgent {
		c.ledgerWrites.add(struct{}{})
	} else {
		c.ledgerWrites.addAfter(ledgerDelay, struct{}{})
	}
}

// auditSoon reads a service back once its list can be expected to show the latest write.
func (c *controller) auditSoon(service server.Service) {
	c.auditor.Follow(service)
	c.audits.addAfter(lease.ListLag, service)
}

// auditAfterWrite is auditSoon for what happens all the time, so a large service waits longer.
func (c *controller) auditAfterWrite(service server.Service) {
	size := c.auditor.Follow(service)
	c.audits.addAfter(kube.Rest(lease.ListLag, size), service)
}

func (c *controller) serverProbed(id server.ID, changed bool) {
	c.keeper.ServerProbed(id, changed)
	if !changed {
		return
	}
	c.serverStatuses.add(key{Name: id.Name})
	c.ledgerChanged(true)
	for _, service := range c.auditor.Following() {
		if service.Server == id {
			c.auditSoon(service)
		}
	}
}

// deregistrationFailed tells of it on the server, because the registration's namespace may be going too.
func (c *controller) deregistrationFailed(registration key, entry *lease.Entry, err error) {
	c.log.Info("A deregistration failed; the sweep removes what is left",
		"namespace", registration.Namespace, "name", registration.Name, "cause", registrar.Cause(err))
	c.serverEvent(entry.Service.Server.Name, corev1.EventTypeWarning, v1alpha1.EventDeregistrationFailed,
		"Could not deregister %s of %s from service %.100q: %s. It is removed when Nacos answers again.",
		entry.Address, registration, entry.Service.Name, registrar.Cause(err))
	c.servers.Get(entry.Service.Server).Recheck()
	c.auditSoon(entry.Service)
}

func (c *controller) orphansRemoved(service server.Service, count int) {
	c.serverEvent(service.Server.Name, corev1.EventTypeNormal, v1alpha1.EventOrphansRemoved,
		"Removed %d entries that no registration holds from service %.100q.", count, service.Name)
}

func (c *controller) serverEvent(name, eventType, reason, format string, args ...any) {
	object := &v1alpha1.NacosServer{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_ = c.client.Get(context.Background(), key{Name: name}, object) // A deleted server gets its Event by name.
	c.events.Eventf(object, nil, eventType, reason, "Deregister", format, args...)
}
