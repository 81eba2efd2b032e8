package gate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

const (
	// repeatAfter is within the hour for which Kubernetes keeps an Event.
	repeatAfter = 30 * time.Minute
	// awaitPolicy is the time for a policy to say why it has made no registration. Its status wakes no gate.
	awaitPolicy = 10 * time.Second
)

// announce tells why the gate of a pod that could serve is closed. It takes an Event, because kubectl describe
// prints no condition's message.
func (r *Reconciler) announce(pod *pods.Pod, holders holders) reconcile.Result {
	if r.Events == nil || pod.GateOpen || !pod.ContainersReady || pod.Terminating {
		return reconcile.Result{}
	}
	cause := lifecycle.WhyClosed(holders.registrations, holders.supervised, holders.pending)
	if pod.GateReason == v1alpha1.GateRegistrationDeleted {
		cause = lifecycle.Cause{Reason: pod.GateReason, Message: messages[pod.GateReason]}
	}
	switch {
	case cause.Present():
		regarding := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		r.Events.Eventf(regarding, nil, corev1.EventTypeWarning, cause.Reason, "Gate", "%s", kube.Note("The readiness gate is closed. "+cause.Message))
		return reconcile.Result{RequeueAfter: repeatAfter}
	case len(holders.pending) > 0:
		return reconcile.Result{RequeueAfter: awaitPolicy}
	default:
		return reconcile.Result{}
	}
}
