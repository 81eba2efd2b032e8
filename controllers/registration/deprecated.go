package registration

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

// Reconcile passes one registration's wish to the keeper.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (p *Planner) Reconcile(ctx context.Context, key types.NamespacedName) (reconcile.Result, error) {
	var object v1alpha1.InstanceRegistration
	if err := p.Cache.Get(ctx, key, &object); apierrors.IsNotFound(err) {
		p.Keeper.Forget(key)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	wish, err := p.Wish(ctx, &object)
	if err == nil {
		p.Keeper.Want(key, wish)
	}
	return reconcile.Result{}, err
}

// Wish plans one registration, and notes its service in the ledger.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (p *Planner) Wish(ctx context.Context, object *v1alpha1.InstanceRegistration) (lease.Wish, error) {
	plan, entry, err := p.Plan(ctx, object)
	return lease.Wish{
		UID: plan.UID, Generation: plan.Generation, Lifecycle: plan.Lifecycle,
		Service: lease.ServiceOf(&object.Spec, plan.ServerURL), Pod: plan.Pod, Revision: plan.Revision, Entry: entry,
		Unlist: kube.Cause(plan.Why), Hold: kube.Cause(plan.Hold), Deleted: plan.Goal == lifecycle.Delete,
		Prepared: plan.Prepared, LatchStored: plan.LatchStored, KeepServing: plan.KeepServing, AutoRecover: plan.AutoRecover,
	}, err
}

// Reconcile stores what the keeper reports.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (w *StatusWriter) Reconcile(ctx context.Context, key types.NamespacedName) (reconcile.Result, error) {
	var cached v1alpha1.InstanceRegistration
	if err := w.Client.Get(ctx, key, &cached); err != nil {
		return kube.Settle(err)
	}
	if w.Unseen(&cached) {
		return kube.AwaitCache()
	}
	state, _ := w.Keeper.State(key)
	write, wait := w.Due(&cached, state)
	if write == nil {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	return kube.Settle(write.Send(ctx))
}
