package controllers

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/controllers/leader"
	"nacos-registrar.dev/nacos-registrar/internal/fair"
)

// This file has what our controllers need beyond controller-runtime's own.

// trigger is an event source for what happens inside this process. source.Channel would block its sender,
// which may hold a lock, and can neither delay a request nor give it a priority.
type trigger[Key comparable] struct {
	queue atomic.Pointer[priorityqueue.PriorityQueue[Key]]
}

// urgently goes ahead of any backlog.
var urgently = priorityqueue.AddOpts{Priority: new(1)}

// Start implements source.TypedSource.
func (t *trigger[Key]) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[Key]) error {
	t.queue.Store(new(queue.(priorityqueue.PriorityQueue[Key])))
	return nil
}

func (t *trigger[Key]) started() bool { return t.queue.Load() != nil }

func (t *trigger[Key]) add(keys ...Key) { t.addAfter(0, keys...) }

func (t *trigger[Key]) addAfter(delay time.Duration, keys ...Key) {
	t.addWith(priorityqueue.AddOpts{After: delay}, keys...)
}

func (t *trigger[Key]) addWith(options priorityqueue.AddOpts, keys ...Key) {
	if queue := t.queue.Load(); queue != nil {
		(*queue).AddWithOpts(options, keys...)
	}
}

// duringTerm runs a reconciler only while this replica leads, and ends its requests with the term. The
// manager's own election cannot do that, since it starts a controller only once. Work outside a term is
// dropped, because each term begins by queueing everything.
func duringTerm[Key comparable](c *controller, name string, reconciler reconcile.TypedReconciler[Key]) reconcile.TypedFunc[Key] {
	return func(ctx context.Context, key Key) (ctrl.Result, error) {
		if c.beforeReconcile != nil {
			c.beforeReconcile(ctx, name)
		}
		term := c.term.Load()
		if term == nil {
			return ctrl.Result{}, nil
		}
		return excuseEndOfTerm(*term, func() (ctrl.Result, error) {
			return reconciler.Reconcile(logr.NewContext(*term, logr.FromContextOrDiscard(ctx)), key)
		})
	}
}

func excuseEndOfTerm(term context.Context, work func() (ctrl.Result, error)) (ctrl.Result, error) {
	result, err := work()
	if err != nil && (errors.Is(err, leader.ErrStaleLock) || term.Err() != nil) {
		return ctrl.Result{RequeueAfter: time.Second}, nil //nolint:nilerr // The end of a term is no failure of the reconciler.
	}
	return result, err
}

// inTurns lets tenants take turns at a reconciler, so that one's backlog delays no other.
func inTurns[Key comparable](places int, wake *trigger[Key], tenant func(Key) string, reconciler reconcile.TypedReconciler[Key]) reconcile.TypedFunc[Key] {
	return inTurnsAt(func(Key) string { return "" }, places, wake, tenant, reconciler)
}

// writesInTurns is inTurns for a reconciler whose time goes into writes to Kubernetes.
func writesInTurns(places int, wake *trigger[ctrl.Request], reconciler reconcile.Reconciler) reconcile.Func {
	budget := newWriteBudget(places, wake)
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		if !budget.Take(req, fair.Line{Tenant: req.Namespace}) {
			return ctrl.Result{}, nil
		}
		defer budget.Drop(req)
		return reconciler.Reconcile(ctx, req)
	}
}

func newWriteBudget(places int, wake *trigger[ctrl.Request]) *fair.Budget[ctrl.Request] {
	return &fair.Budget[ctrl.Request]{Places: places, Share: places / 4, Mingle: true, Wake: func(req ctrl.Request) { wake.add(req) }}
}

// inTurnsAt is inTurns with so many places at each server.
func inTurnsAt[Key comparable](server func(Key) string, places int, wake *trigger[Key], tenant func(Key) string,
	reconciler reconcile.TypedReconciler[Key],
) reconcile.TypedFunc[Key] {
	budgets := &fair.Budgets[Key]{Places: places, Wake: func(key Key) { wake.add(key) }}
	return func(ctx context.Context, key Key) (ctrl.Result, error) {
		if !budgets.Take(key, server(key), fair.Line{Tenant: tenant(key)}) {
			return ctrl.Result{}, nil
		}
		defer budgets.Drop(key)
		return reconciler.Reconcile(ctx, key)
	}
}

func namespaceOf(req ctrl.Request) string { return req.Namespace }

// workersFor gives a controller two more workers than its budget has places. Those never wait for a
// server, and so keep the queue empty.
func workersFor[Key comparable](places int) ctrlcontroller.TypedOptions[Key] {
	return ctrlcontroller.TypedOptions[Key]{
		MaxConcurrentReconciles: places + 2,
		UsePriorityQueue:        new(true),
		RateLimiter:             newBackoff[Key](),
		// The default would end the process two minutes into an outage of the API server that begins as it starts.
		CacheSyncTimeout: math.MaxInt64,
	}
}

// newBackoff has a low cap: the default of 1,000 s would leave a gate waiting long after the API server is back.
func newBackoff[Key comparable]() workqueue.TypedRateLimiter[Key] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[Key](20*time.Millisecond, 10*time.Second)
}
