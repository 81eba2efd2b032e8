package controllers

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/gate"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
)

// ReadinessGateReconciler is the one writer of pods' readiness gates. [NewManager] sets it up.
type ReadinessGateReconciler struct {
	*controller
	gate gate.Reconciler
}

// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch

// Reconcile takes a pod's name, and patches its gate to what lifecycle.Gate makes of its registrations' status.
func (r *ReadinessGateReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	return r.gate.Reconcile(ctx, req.NamespacedName)
}

// SetupWithManager watches gated pods, their registrations and their supervised instances.
func (r *ReadinessGateReconciler) SetupWithManager(mgr ctrl.Manager) error {
	const places = 8
	return ctrl.NewControllerManagedBy(mgr).
		Named("readinessgate").
		WatchesRawSource(r.podSource(r.podChanged)).
		Watches(&v1alpha1.InstanceRegistration{}, handler.EnqueueRequestsFromMapFunc(r.gatedPodOf)).
		Watches(&v1alpha1.SupervisedInstance{}, handler.EnqueueRequestsFromMapFunc(r.gatedPodOf)).
		WatchesRawSource(&r.gates).
		WithOptions(workersFor[ctrl.Request](places)).
		Complete(writesInTurns(places, &r.gates, duringTerm(r.controller, "gate", r)))
}

func (r *ReadinessGateReconciler) podChanged(before, after *pods.Pod) {
	if after != nil && after.Gated && (!samePod(before, after) || before.LabelSet != after.LabelSet || before.AnnotationSet != after.AnnotationSet ||
		before.GateOpen != after.GateOpen || before.GateReason != after.GateReason || (!after.GateOpen && before.ContainersReady != after.ContainersReady)) {
		r.gates.add(request(after.Key()))
	}
}

func (r *ReadinessGateReconciler) gatedPodOf(_ context.Context, object client.Object) []ctrl.Request {
	if pod := r.pods.Get(kube.PodOf(object.(kube.Bound))); pod != nil && pod.Gated {
		return []ctrl.Request{request(pod.Key())}
	}
	return nil
}
