// Package drain delays a pod's SIGTERM, so that it serves until its callers have dropped its address.
package drain

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// graceAnnotation records the seconds of grace that the drain has added. The API server calls the webhook
// again after another one adds a sidecar, and that container's sleep runs beside the others, not after them.
const graceAnnotation = "nacos-registrar.dev/grace-added"

// restartGrace cuts the drain short when a probe restarts a container. A kubelet runs the preStop hook then
// too, and gives the container two more seconds after it.
const restartGrace = 5

// Seconds rounds a policy's drain up.
func Seconds(drain *metav1.Duration) int64 {
	if drain == nil {
		return 0
	}
	return int64((drain.Duration + time.Second - 1) / time.Second)
}

// Grace returns a pod's termination grace period.
func Grace(pod *corev1.PodSpec) int64 {
	return ptr.Deref(pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// Add delays each regular container's SIGTERM by at least that many seconds, and returns a warning for
// each whose own hook is in the way. Native sidecars need none: they are stopped last.
func Add(pod *corev1.Pod, seconds int64) (warnings []string) {
	if seconds == 0 {
		return nil
	}
	// Raising the grace again could be undone again, and the API server refuses a sleep that is longer.
	// So a limit from a later webhook stands, and a third of it is left for the app to stop in.
	wanted, capped := seconds, graceWasLowered(pod, seconds)
	if capped {
		seconds = Grace(&pod.Spec) * 2 / 3
		warnings = append(warnings, fmt.Sprintf("another webhook lowered terminationGracePeriodSeconds, so the drain is %ds and not %ds", seconds, wanted))
	}
	var delay int64
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		switch waits, extensible := Of(container); {
		case !extensible:
			warnings = append(warnings, fmt.Sprintf(
				"container %q gets no drain, because its preStop hook is not a shell command: run that hook through sh -c", container.Name))
		case waits < seconds || (capped && waits == wanted):
			delay = max(delay, setWait(container, seconds))
			hurryRestart(container.LivenessProbe)
			hurryRestart(container.StartupProbe)
		case Grace(&pod.Spec) < seconds:
			delay = seconds // Its own sleep is long enough, but the grace would cut it short.
		}
	}
	if delay > 0 && !capped {
		extendGrace(pod, delay, seconds)
	}
	return warnings
}

func graceWasLowered(pod *corev1.Pod, seconds int64) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, graceAnnotation) && Grace(&pod.Spec) < seconds &&
		slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
			waits, _ := Of(&container)
			return waits == seconds
		})
}

func hurryRestart(probe *corev1.Probe) {
	if probe != nil {
		probe.TerminationGracePeriodSeconds = new(min(ptr.Deref(probe.TerminationGracePeriodSeconds, restartGrace), restartGrace))
	}
}

// extendGrace leaves containers as long after SIGTERM as they had before it was delayed.
func extendGrace(pod *corev1.Pod, delay, sleep int64) {
	grace := Grace(&pod.Spec)
	added, err := strconv.ParseInt(pod.Annotations[graceAnnotation], 10, 64)
	if err != nil || added < 0 || added > grace {
		added = 0 // The annotation is absent, or was copied from another pod without its grace.
	}
	// The API refuses a sleep longer than the grace, and a sum that overflows must not shorten it.
	extended := max(grace+max(delay-added, 0), grace, sleep)
	pod.Spec.TerminationGracePeriodSeconds = &extended
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, graceAnnotation, strconv.FormatInt(added+extended-grace, 10))
}
