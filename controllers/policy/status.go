package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
)

// StatusWriter counts a policy's pods.
type StatusWriter struct {
	Client client.Client
	Index  *Index
	Events events.EventRecorder
}

// tally is a policy's status, with the pods that cannot follow it.
type tally struct {
	v1alpha1.RegistrationPolicyStatus
	invalid                     error
	rejected, blocked, outdated trouble
}

// trouble counts pods, and keeps the first one's story.
type trouble struct {
	pods  int
	first string
}

func (t *trouble) add(pod, why string) {
	if t.pods++; t.pods == 1 {
		t.first = fmt.Sprintf("Pod %s: %.600s", pod, why)
	}
}

// Reconcile writes a policy's status, if it changed.
func (w *StatusWriter) Reconcile(ctx context.Context, key types.NamespacedName) (reconcile.Result, error) {
	cached := w.Index.Get(key)
	if cached == nil {
		return reconcile.Result{}, nil
	}
	counted, err := w.count(ctx, cached)
	if err != nil {
		return reconcile.Result{}, err
	}
	object := cached.DeepCopy()
	counted.ObservedGeneration, counted.Conditions = object.Generation, object.Status.Conditions
	object.Status = counted.RegistrationPolicyStatus
	meta.SetStatusCondition(&object.Status.Conditions, w.ready(ctx, object, counted))
	meta.SetStatusCondition(&object.Status.Conditions, gated(object))
	if equality.Semantic.DeepEqual(object.Status, cached.Status) {
		return reconcile.Result{}, nil
	}
	if err := w.Client.Status().Update(ctx, object); err != nil {
		return kube.Settle(err)
	}
	for _, now := range object.Status.Conditions {
		if was := meta.FindStatusCondition(cached.Status.Conditions, now.Type); now.Status == metav1.ConditionFalse && (was == nil || was.Reason != now.Reason) {
			w.Events.Eventf(object, nil, corev1.EventTypeWarning, now.Reason, "Select", "%s", now.Message)
		}
	}
	return reconcile.Result{}, nil
}

func (w *StatusWriter) count(ctx context.Context, policy *v1alpha1.RegistrationPolicy) (tally, error) {
	members, invalid := w.Index.members(client.ObjectKeyFromObject(policy))
	t := tally{invalid: invalid}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		pod := w.Index.Pods.Get(types.NamespacedName{Namespace: policy.Namespace, Name: name})
		if pod == nil || pod.Finished || pod.Terminating {
			continue
		}
		registrations, err := kube.RegistrationsOf(ctx, w.Client, pod.Key())
		if err != nil {
			return t, err
		}
		t.Matched++
		r := RegistrationFor(policy, pod, registrations)
		if r != nil {
			if ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady); ready != nil && metrics.Blocks(ready.Reason) {
				t.blocked.add(name, ready.Message)
			}
			if edit := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionUpToDate); edit != nil && edit.Reason == v1alpha1.ReasonEditRefused {
				t.outdated.add(name, edit.Message)
			}
		}
		switch {
		case r != nil && r.Status.Phase == v1alpha1.PhaseRegistered:
			t.Registered++
		case r != nil && r.Status.Phase == v1alpha1.PhaseTerminated:
			t.Terminated++
		default:
			t.Waiting++
		}
		if !pod.Gated {
			t.WithoutGate++
		}
		if members[name] != "" {
			t.rejected.add(name, members[name])
		}
	}
	return t, nil
}

func (w *StatusWriter) ready(ctx context.Context, policy *v1alpha1.RegistrationPolicy, t tally) metav1.Condition {
	server := policy.Spec.Template.Nacos.Server
	cause := kube.Because(v1alpha1.ReasonPolicyActive, "The policy is in force. The counts in its status say how its pods stand.")
	switch {
	case t.invalid != nil:
		cause = kube.Because(v1alpha1.ReasonInvalidSelector, "Correct spec.selector: %.400s. Until then, existing registrations stay as they are.", t.invalid)
	case w.Client.Get(ctx, types.NamespacedName{Name: server}, &v1alpha1.NacosServer{}) != nil:
		cause = kube.Because(v1alpha1.ReasonServerNotFound, "NacosServer %q does not exist. Create it, or name another in spec.template.nacos.server.", server)
	case t.rejected.pods > 0:
		cause = kube.Because(v1alpha1.ReasonPodsRejected, "%d of the pods cannot follow the policy. %s.", t.rejected.pods, t.rejected.first)
	case t.blocked.pods > 0:
		cause = kube.Because(v1alpha1.ReasonPodsBlocked, "%d of the pods cannot be registered as the template says. %s", t.blocked.pods, t.blocked.first)
	case t.outdated.pods > 0:
		cause = kube.Because(v1alpha1.ReasonEditRefused, "%d of the pods are listed without the latest edit. %s", t.outdated.pods, t.outdated.first)
	}
	return cause.Condition(v1alpha1.ConditionReady, kube.Status(cause.Reason == v1alpha1.ReasonPolicyActive), policy.Generation)
}

func gated(policy *v1alpha1.RegistrationPolicy) metav1.Condition {
	cause := kube.Because(v1alpha1.ReasonAllPodsGated, "Every selected pod has the readiness gate.")
	if missing := policy.Status.WithoutGate; missing > 0 {
		cause = kube.Because(v1alpha1.ReasonGateMissing,
			"%d of the pods lack the readiness gate, so a rollout does not wait for Nacos. Restart them while the webhook is up, or add %s to their readinessGates.",
			missing, v1alpha1.ReadinessGate)
	}
	return cause.Condition(v1alpha1.ConditionGated, kube.Status(policy.Status.WithoutGate == 0), policy.Generation)
}
