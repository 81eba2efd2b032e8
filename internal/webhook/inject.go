package webhook

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// graceAnnotation records the seconds of grace that the drain has added. The API server calls again
// after another webhook adds a sidecar, and that container's sleep runs beside the others, not after them.
const graceAnnotation = "nacos-registrar.dev/grace-added"

func addGate(pod *corev1.Pod) {
	gate := corev1.PodReadinessGate{ConditionType: v1alpha1.ReadinessGate}
	if !slices.Contains(pod.Spec.ReadinessGates, gate) {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, gate)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.InjectedAnnotation, "true")
	}
}

// addDrain delays each regular container's SIGTERM by at least that many seconds, and returns a warning
// for each whose own hook is in the way. Native sidecars need none: they are stopped last.
func addDrain(pod *corev1.Pod, seconds int64) (warnings []string) {
	if seconds == 0 {
		return nil
	}
	var delay int64
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		if container.Lifecycle == nil {
			container.Lifecycle = &corev1.Lifecycle{}
		}
		switch hook := container.Lifecycle.PreStop; {
		case hook == nil:
			container.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}
			delay = seconds
		case hook.Sleep == nil:
			warnings = append(warnings, fmt.Sprintf(
				"container %q has its own preStop hook, so it gets no drain: make that hook last %ds, and add as much to terminationGracePeriodSeconds",
				container.Name, seconds))
		case 0 <= hook.Sleep.Seconds && hook.Sleep.Seconds < seconds:
			delay = max(delay, seconds-hook.Sleep.Seconds)
			hook.Sleep.Seconds = seconds
		}
	}
	if delay > 0 {
		extendGrace(pod, delay, seconds)
	}
	return warnings
}

// extendGrace leaves containers as long after SIGTERM as they had before it was delayed.
func extendGrace(pod *corev1.Pod, delay, sleep int64) {
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	added, err := strconv.ParseInt(pod.Annotations[graceAnnotation], 10, 64)
	if err != nil || added < 0 || added > grace {
		added = 0 // The annotation is absent, or was copied from another pod without its grace.
	}
	// The API refuses a sleep longer than the grace, and a sum that overflows must not shorten it.
	extended := max(grace+max(delay-added, 0), grace, sleep)
	pod.Spec.TerminationGracePeriodSeconds = &extended
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, graceAnnotation, strconv.FormatInt(added+extended-grace, 10))
}
