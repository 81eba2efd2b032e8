package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/drain"
	"nacos-registrar.dev/nacos-registrar/internal/selectors"
)

// The label that the controller's own pods carry.
const (
	nameLabel = "app.kubernetes.io/name"
	ownName   = "nacos-registrar"
)

// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=registrationpolicies,verbs=list;watch

// podHandler admits every pod, and changes those that a policy selects.
type podHandler struct {
	policies     client.Reader
	ownNamespace string
	selectors    selectors.Cache
}

// Handle never refuses a pod: failurePolicy covers a webhook that is silent, not one that says no.
func (h *podHandler) Handle(ctx context.Context, request admission.Request) admission.Response {
	response, err := h.mutate(ctx, request)
	if err != nil {
		log.FromContext(ctx).Error(err, "Admitted a pod unchanged")
		return admission.Allowed("").WithWarnings("nacos-registrar could not add its readiness gate and drain: see the controller's log")
	}
	return response
}

func (h *podHandler) mutate(ctx context.Context, request admission.Request) (admission.Response, error) {
	unchanged := admission.Allowed("")
	if request.Operation != admissionv1.Create || request.Resource.Resource != "pods" || request.SubResource != "" {
		return unchanged, nil
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return unchanged, fmt.Errorf("decoding the pod: %w", err)
	}
	if h.exempt(request.Namespace, &pod) {
		return unchanged, nil
	}
	var policies v1alpha1.RegistrationPolicyList
	if err := h.policies.List(ctx, &policies, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return unchanged, fmt.Errorf("listing policies: %w", err)
	}
	seconds, selected := h.longestDrain(policies.Items, pod.Labels)
	if !selected {
		return unchanged, nil
	}

	// Both sides of the diff pass through our Pod type, so fields of a newer Kubernetes are not removed.
	before, beforeErr := json.Marshal(&pod)
	addGate(&pod)
	warnings := drain.Add(&pod, seconds)
	after, afterErr := json.Marshal(&pod)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return unchanged, fmt.Errorf("encoding the pod: %w", err)
	}
	response := admission.PatchResponseFromRaw(before, after)
	if !response.Allowed {
		return unchanged, fmt.Errorf("making the patch: %s", response.Result.Message)
	}
	for _, warning := range warnings {
		// A workload's pods are made by a controller, so no person sees the warning itself.
		log.FromContext(ctx).Info("Left a preStop hook alone", "generateName", pod.GenerateName, "warning", warning)
	}
	return response.WithWarnings(warnings...), nil
}

// exempt repeats the configuration's selectors, which anyone may widen: a gate on the controller's
// own pods, or on the cluster's, could keep both from ever starting. A kubelet ignores a mirror pod's spec.
func (h *podHandler) exempt(namespace string, pod *corev1.Pod) bool {
	return namespace == metav1.NamespaceSystem ||
		namespace == h.ownNamespace && pod.Labels[nameLabel] == ownName ||
		metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// longestDrain returns the longest drain, in whole seconds, of the policies that select a pod.
func (h *podHandler) longestDrain(policies []v1alpha1.RegistrationPolicy, pod labels.Set) (seconds int64, selected bool) {
	for i := range policies {
		policy := &policies[i]
		if !h.selectors.Selects(policy, pod) {
			continue
		}
		selected = true
		seconds = max(seconds, drain.Seconds(policy.Spec.Drain))
	}
	return seconds, selected
}
