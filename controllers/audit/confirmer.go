package audit

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

const (
	// ConfirmInterval is the least time between two lists of a service for which gates wait.
	ConfirmInterval = 250 * time.Millisecond
	// maxConfirmInterval fits two lists into the time after which failing ones are given up.
	maxConfirmInterval = 2 * time.Second
	// confirmTimeout ends a list that hangs before the acknowledgement is due to stand in for it.
	confirmTimeout = 4 * time.Second
)

// Confirmer returns a reconciler that lists a service until it shows every entry for which a gate waits.
// It has a queue and a pace of its own, so that no pod's start waits behind the routine lists.
func (a *Auditor) Confirmer() reconcile.TypedFunc[server.Service] {
	pace := rate.NewLimiter(4*listsPerSecond, listsPerSecond)
	return func(ctx context.Context, service server.Service) (reconcile.Result, error) {
		awaited := slices.DeleteFunc(a.Keeper.Holdings(service), func(holding lease.Holding) bool { return !holding.Awaited })
		if len(awaited) == 0 {
			return reconcile.Result{}, nil
		}
		first := slices.MinFunc(awaited, func(a, b lease.Holding) int { return a.ListFrom.Compare(b.ListFrom) })
		if wait := time.Until(first.ListFrom); wait > 0 {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		if err := pace.Wait(ctx); err != nil {
			return reconcile.Result{}, err
		}
		waited, done := a.confirm(ctx, service, awaited)
		if done {
			return reconcile.Result{}, nil
		}
		// An entry that has not appeared for a while is in no hurry to.
		return reconcile.Result{RequeueAfter: max(a.ConfirmAfter(service), min(waited/5, maxConfirmInterval))}, nil
	}
}

// ConfirmAfter returns the least time between two such lists, which grows with the service. It is shorter than
// the rest between routine lists, since a status that has waited 2 s for one is written twice.
func (a *Auditor) ConfirmAfter(service server.Service) time.Duration {
	seen, _ := a.lookUp(service)
	return kube.Rest(ConfirmInterval, seen.size/3)
}

// confirm lists once. Unless all entries are callable, it returns how long the youngest of the rest has waited.
func (a *Auditor) confirm(ctx context.Context, service server.Service, awaited []lease.Holding) (waited time.Duration, done bool) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	client := a.Servers.Get(service.Server).Client()
	if client == nil {
		return 0, false
	}
	entries, err := client.List(ctx, service.Service)
	shown := byAddress(entries)
	waited, done = math.MaxInt64, true
	for _, holding := range awaited {
		here, sight := shown[holding.Entry.Location()], lifecycle.Unseen
		if err != nil {
			sight = lifecycle.Unlistable
		} else if slices.ContainsFunc(here, func(entry nacos.Entry) bool { return callable(entry, holding.Entry) }) {
			sight = lifecycle.Callable
		}
		if sight != lifecycle.Callable {
			waited, done = min(waited, time.Since(holding.ListFrom)), false
		} else if compare(holding.Entry, a.Keeper.Installation, here) == listed {
			a.Keeper.Report(holding, listed) // It is stored by the same write as the phase.
		}
		a.Keeper.ReportSight(holding, sight)
	}
	return waited, done
}

// callable does not wait for Nacos's own probe of a Service's address, which leads to no pod until a gate has opened.
func callable(shown nacos.Entry, ours *lease.Entry) bool {
	return (shown.Healthy || (ours.Persistent && ours.Shared())) && sameWeight(shown, ours)
}
