package registration

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/ledger"
	"nacos-registrar.dev/nacos-registrar/controllers/nodes"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/controllers/policy"
)

// Planner tells the keeper what each registration should be. It only reads caches.
type Planner struct {
	Cache    client.Reader
	Pods     pods.Store
	Nodes    *nodes.Census
	Policies *policy.Index
	Ledger   *ledger.Ledger
	Keeper   *lease.Keeper
}

// Reconcile passes one registration's wish to the keeper.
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
func (p *Planner) Wish(ctx context.Context, object *v1alpha1.InstanceRegistration) (lease.Wish, error) {
	f, err := p.gather(ctx, object)
	if err != nil {
		return lease.Wish{}, err
	}
	wish := plan(f)
	// A namespace without access must not be able to fill the ledger.
	if wish.Entry != nil && !wish.Hold.Present() && !checkAccess(f).Present() {
		recorded, problem := p.Ledger.Note(client.ObjectKeyFromObject(object), wish.Service, wish.Entry.Persistent)
		wish.Prepared, wish.Hold = wish.Prepared && recorded, problem
	}
	// A pod that is merely starting will meet the other obstacle next, so that is the one to show.
	if starting(wish.Unlist.Reason) {
		wish.Unlist = cmp.Or(wish.Hold, wish.Unlist)
	}
	return wish, nil
}

func starting(reason string) bool {
	return reason == v1alpha1.ReasonPodHasNoIP || reason == v1alpha1.ReasonContainersNotReady
}

func (p *Planner) gather(ctx context.Context, object *v1alpha1.InstanceRegistration) (facts, error) {
	f := facts{registration: object, pod: p.Pods.Get(kube.PodOf(object)), installation: p.Keeper.Installation}
	f.nodeLost = f.pod != nil && p.Nodes.Lost(f.pod.Node)
	if owner := p.Policies.Get(types.NamespacedName{Namespace: object.Namespace, Name: object.Policy()}); owner != nil {
		f.autoRecover = owner.Spec.Recovery == v1alpha1.RecoveryAutomatic
	}

	var server v1alpha1.NacosServer
	if err := p.Cache.Get(ctx, types.NamespacedName{Name: object.Spec.Nacos.Server}, &server); err != nil {
		return f, client.IgnoreNotFound(err)
	}
	if f.server = &server; server.Spec.Access == nil {
		return f, nil
	}
	var namespace corev1.Namespace
	err := p.Cache.Get(ctx, types.NamespacedName{Name: object.Namespace}, &namespace)
	f.namespaceLabels = namespace.Labels
	return f, client.IgnoreNotFound(err)
}
