package controllers

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/supervisor"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/internal/supervision"
)

// hungServers is how many can hang at once before the pods on any other must wait for a worker. These reconciles
// wait for their requests, so each server has a budget of its own.
const hungServers = 3

// SupervisedInstanceReconciler hides and shows the entries of pods that register themselves. [NewManager] sets it up.
type SupervisedInstanceReconciler struct{ *controller }

// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=supervisedinstances,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=supervisedinstances/status,verbs=update

// Reconcile takes one instance from facts to status. A mark is written only for an entry that the stored status
// has, so a new entry is marked by the reconcile after the one that finds it.
func (r *SupervisedInstanceReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := &v1alpha1.SupervisedInstance{}
	if err := r.client.Get(ctx, req.NamespacedName, object); apierrors.IsNotFound(err) {
		r.supervisor.Forget(req.NamespacedName)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if r.supervisor.Unseen(object) {
		return kube.AwaitCache()
	}
	release := r.supervisor.Claim(object)
	if release == nil {
		return kube.AwaitCache()
	}
	defer release()
	pass, err := r.supervisor.Gather(ctx, object)
	if err != nil {
		return ctrl.Result{}, err
	}
	pass.Act(ctx, supervision.Decide(pass.Facts, time.Now()).Steps)
	pass.Discover(ctx)
	return pass.Store(ctx, supervision.Decide(pass.Facts, time.Now()))
}

// SetupWithManager watches instances, and all that their decisions depend on.
func (r *SupervisedInstanceReconciler) SetupWithManager(mgr ctrl.Manager) error {
	const catalogPlaces = 8
	places := r.options.Limits.Concurrency
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).
			For(&v1alpha1.SupervisedInstance{}).
			WatchesRawSource(r.podSource(r.podChanged)).
			Watches(&v1alpha1.NacosServer{}, handler.EnqueueRequestsFromMapFunc(r.onServer), builder.WithPredicates(specChanged)).
			Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.inNamespace)).
			// Catalogs, the server's probes and nodes.
			WatchesRawSource(&r.supervised).
			WithOptions(workersFor[ctrl.Request]((hungServers+1)*places)).
			Complete(inTurnsAt(r.serverOf, places, &r.supervised, namespaceOf, duringTerm(r.controller, "supervised", r))),
		builder.TypedControllerManagedBy[supervisor.Scope](mgr).
			Named("catalog").
			WatchesRawSource(&r.catalogs).
			WithOptions(workersFor[supervisor.Scope]((hungServers+1)*catalogPlaces)).
			Complete(inTurnsAt(func(scope supervisor.Scope) string { return scope.Server }, catalogPlaces, &r.catalogs,
				func(scope supervisor.Scope) string { return scope.Namespace },
				duringTerm(r.controller, "catalog", reconcile.TypedFunc[supervisor.Scope](r.supervisor.ReadCatalog)))),
	)
}

func (r *SupervisedInstanceReconciler) serverOf(req ctrl.Request) string {
	var object v1alpha1.SupervisedInstance
	_ = r.client.Get(context.Background(), req.NamespacedName, &object) // One that is gone has no server to wait for.
	return object.Spec.Nacos.Server
}

func (r *SupervisedInstanceReconciler) podChanged(before, after *pods.Pod) {
	r.supervised.add(requestsFor(r.supervisedOf(either(before, after).Key()))...)
}

func (r *SupervisedInstanceReconciler) onServer(_ context.Context, server client.Object) []ctrl.Request {
	return r.supervisedOn(server.GetName())
}

func (r *SupervisedInstanceReconciler) inNamespace(_ context.Context, namespace client.Object) []ctrl.Request {
	return requestsFor(r.allSupervised(client.InNamespace(namespace.GetName())))
}

func (c *controller) supervisedOn(server string) []ctrl.Request {
	return requestsFor(slices.DeleteFunc(c.allSupervised(), func(object v1alpha1.SupervisedInstance) bool { return object.Spec.Nacos.Server != server }))
}

// The two readers below fail only while the cache starts or stops, when there is no term to miss work in.

func (c *controller) supervisedOf(pod key) []v1alpha1.SupervisedInstance {
	supervised, _ := kube.SupervisedOf(context.Background(), c.client, pod)
	return supervised
}

func (c *controller) allSupervised(filters ...client.ListOption) []v1alpha1.SupervisedInstance {
	var list v1alpha1.SupervisedInstanceList
	_ = c.client.List(context.Background(), &list, filters...)
	return list.Items
}
