package controllers

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/controllers/leader"
)

// term is the context of the present term of leadership, or nil between terms.
type term = atomic.Pointer[context.Context]

// queue is the part of a work queue that feeds it.
type queue[Key comparable] interface {
	AddWithOpts(priorityqueue.AddOpts, ...Key)
}

// loop is a reconciler that works only during a term. Work that arises outside one is dropped, because
// each term begins by queueing everything.
type loop[Key comparable] struct {
	name       string
	workers    int
	reconciler reconcile.TypedReconciler[Key]
	term       *term
	queue      queue[Key]
}

func (l *loop[Key]) add(key Key) { l.enqueue(priorityqueue.AddOpts{}, key) }

func (l *loop[Key]) addAfter(delay time.Duration, key Key) {
	l.enqueue(priorityqueue.AddOpts{After: delay}, key)
}

// addLast queues work that nothing waits for, behind all other work.
func (l *loop[Key]) addLast(key Key) { l.enqueue(priorityqueue.AddOpts{Priority: new(-1)}, key) }

// addFirst queues work ahead of any backlog.
func (l *loop[Key]) addFirst(key Key) { l.enqueue(priorityqueue.AddOpts{Priority: new(1)}, key) }

func (l *loop[Key]) enqueue(options priorityqueue.AddOpts, key Key) {
	if l.term.Load() != nil {
		l.queue.AddWithOpts(options, key)
	}
}

// Reconcile runs the reconciler under the term's context, so that its requests end with the term.
func (l *loop[Key]) Reconcile(ctx context.Context, key Key) (reconcile.Result, error) {
	current := l.term.Load()
	if current == nil {
		return reconcile.Result{}, nil
	}
	result, err := l.reconciler.Reconcile(logr.NewContext(*current, logr.FromContextOrDiscard(ctx)), key)
	if err != nil && (errors.Is(err, leader.ErrStaleLock) || (*current).Err() != nil) {
		return reconcile.Result{RequeueAfter: time.Second}, nil //nolint:nilerr // The end of a term is no failure of the reconciler.
	}
	return result, err
}

func (l *loop[Key]) addTo(mgr manager.Manager) error {
	// The default cap of 1,000 s would leave a gate waiting long after the API server is back.
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[Key](20*time.Millisecond, 10*time.Second)
	work := priorityqueue.New(l.name, func(o *priorityqueue.Opts[Key]) { o.RateLimiter = backoff })
	l.queue = work
	log := mgr.GetLogger().WithValues("controller", l.name)
	_, err := ctrlcontroller.NewTyped(l.name, mgr, ctrlcontroller.TypedOptions[Key]{
		Reconciler:              l,
		MaxConcurrentReconciles: l.workers,
		LogConstructor:          func(*Key) logr.Logger { return log },
		NewQueue: func(string, workqueue.TypedRateLimiter[Key]) workqueue.TypedRateLimitingInterface[Key] {
			return work
		},
	})
	return err
}
