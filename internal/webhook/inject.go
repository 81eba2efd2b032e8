package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

func addGate(pod *corev1.Pod) {
	gate := corev1.PodReadinessGate{ConditionType: v1alpha1.ReadinessGate}
	if !slices.Contains(pod.Spec.ReadinessGates, gate) {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, gate)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.InjectedAnnotation, "true")
	}
}
