package registration

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
)

// startupGrace is how long a generated registration goes without saying that its pod has no IP.
// Most pods get one sooner, which saves a write for each.
const startupGrace = 10 * time.Second

// StatusWriter is the one writer of a registration's finalizer and status.
type StatusWriter struct {
	Client client.Client
	Keeper *lease.Keeper
	Events events.EventRecorder

	writes kube.Writes
}

// Reconcile stores what the keeper reports. Every write is conditional on the cached version, so that a
// deposed leader cannot overwrite its successor.
func (w *StatusWriter) Reconcile(ctx context.Context, key types.NamespacedName) (reconcile.Result, error) {
	var cached v1alpha1.InstanceRegistration
	if err := w.Client.Get(ctx, key, &cached); err != nil {
		return kube.Settle(err)
	}
	if w.writes.Unseen(key, cached.ResourceVersion) {
		return kube.AwaitCache()
	}
	state, known := w.Keeper.State(key)
	if !known || state.UID != cached.UID {
		return reconcile.Result{}, nil // The planner has yet to see it.
	}

	finalized := slices.Contains(cached.Finalizers, v1alpha1.Finalizer)
	switch {
	case cached.DeletionTimestamp != nil && finalized && state.Released:
		return w.setFinalizer(ctx, &cached, false)
	case cached.DeletionTimestamp != nil:
		return reconcile.Result{}, nil
	case !finalized:
		return w.setFinalizer(ctx, &cached, true)
	case state.Settling:
		return reconcile.Result{}, nil
	}
	if skip, wait := notWorthAWrite(&cached, state); skip {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	return w.storeStatus(ctx, &cached, state)
}

// notWorthAWrite recognises the two fleeting states at the ends of a generated registration's life.
func notWorthAWrite(object *v1alpha1.InstanceRegistration, state lease.State) (bool, time.Duration) {
	if object.Policy() == "" || object.Status.Phase != v1alpha1.PhaseWaiting || object.Status.Instance != nil {
		return false, 0
	}
	switch state.Cause.Reason {
	case v1alpha1.ReasonPodHasNoIP:
		wait := startupGrace - time.Since(object.CreationTimestamp.Time)
		return wait > 0, min(wait, startupGrace)
	case v1alpha1.ReasonPodNotFound, v1alpha1.ReasonPodUIDMismatch:
		return true, 0 // It is about to follow its pod.
	default:
		return false, 0
	}
}

func (w *StatusWriter) setFinalizer(ctx context.Context, cached *v1alpha1.InstanceRegistration, present bool) (reconcile.Result, error) {
	written, err := kube.SetFinalizer(ctx, w.Client, cached, present)
	if err == nil && present {
		w.writes.Record(written)
	}
	return kube.Settle(err)
}

func (w *StatusWriter) storeStatus(ctx context.Context, cached *v1alpha1.InstanceRegistration, state lease.State) (reconcile.Result, error) {
	status := cached.Status
	status.Conditions = slices.Clone(status.Conditions)
	applyState(&status, state)
	if equality.Semantic.DeepEqual(&status, &cached.Status) {
		return reconcile.Result{}, nil
	}
	// The reply is decoded into the object, which must therefore share nothing with the cache or the keeper.
	object := cached.DeepCopy()
	status.DeepCopyInto(&object.Status)
	if err := w.Client.Status().Update(ctx, object); err != nil {
		return kube.Settle(err)
	}
	w.writes.Record(object)
	w.announce(ctx, &cached.Status, object)
	return reconcile.Result{}, nil
}
