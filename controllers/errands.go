package controllers

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
)

// errands are writes to Kubernetes that outlive their reconcile. A controller reconciles each key in one
// worker at a time, so a reconcile that waited for its write would hold back the next, and Nacos with it.
type errands[Content any] struct {
	wake *trigger[ctrl.Request]
	// backoff is not the queue's, which forgets a key's failures whenever a reconcile succeeds.
	backoff workqueue.TypedRateLimiter[ctrl.Request]

	mu      sync.Mutex
	running map[ctrl.Request]*errand[Content]
}

type errand[Content any] struct {
	content Content
	awaited bool
}

func newErrands[Content any](wake *trigger[ctrl.Request]) *errands[Content] {
	return &errands[Content]{wake: wake, backoff: newBackoff[ctrl.Request](), running: map[ctrl.Request]*errand[Content]{}}
}

// inFlight returns the content of an object's errand. If there is one, its end wakes the reconciler.
func (e *errands[Content]) inFlight(req ctrl.Request) (content Content, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if running := e.running[req]; running != nil {
		content, found, running.awaited = running.content, true, true
	}
	return content, found
}

// send starts an errand for an object that has none in flight, and treats its result as a reconcile's.
func (e *errands[Content]) send(term context.Context, req ctrl.Request, content Content, write func() (ctrl.Result, error)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running[req] = &errand[Content]{content: content}
	go func() {
		result, err := excuseEndOfTerm(term, write)
		if err != nil {
			logr.FromContextOrDiscard(term).Error(err, "Cannot write to Kubernetes")
			result.RequeueAfter = e.backoff.When(req)
		} else {
			e.backoff.Forget(req)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.running[req].awaited {
			e.wake.add(req)
		} else if result.RequeueAfter > 0 {
			e.wake.addAfter(result.RequeueAfter, req)
		}
		delete(e.running, req)
	}()
}
