package drain

import (
	"math"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

// In these tests a container is written as the seconds that its preStop sleeps, or as one of these.
const (
	noHook   = -1
	execHook = -2
)

func container(sleep int64) corev1.Container {
	c := corev1.Container{Name: "app", Image: "app"}
	switch sleep {
	case noHook:
	case execHook:
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"stop"}}}}
	default:
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: sleep}}}
	}
	return c
}

func podWith(grace int64, sleeps ...int64) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: &grace}}
	for _, sleep := range sleeps {
		pod.Spec.Containers = append(pod.Spec.Containers, container(sleep))
	}
	return pod
}

func TestAdd(t *testing.T) {
	copied := podWith(30, noHook)
	copied.Annotations = map[string]string{graceAnnotation: "45"}
	for name, test := range map[string]struct {
		pod, want *corev1.Pod
		drain     int64
		warnings  int
	}{
		"no hook":                      {podWith(30, noHook), podWith(75, 45), 45, 0},
		"containers sleep together":    {podWith(30, noHook, noHook), podWith(75, 45, 45), 45, 0},
		"a shorter sleep":              {podWith(30, 10), podWith(65, 45), 45, 0},
		"a longer sleep":               {podWith(90, 60), podWith(90, 60), 45, 0},
		"no hook beside a long sleep":  {podWith(70, 60, noHook), podWith(115, 60, 45), 45, 0},
		"another hook":                 {podWith(30, execHook), podWith(30, execHook), 45, 1},
		"no hook beside another":       {podWith(30, execHook, noHook), podWith(75, execHook, 45), 45, 1},
		"no grace":                     {podWith(0, noHook), podWith(45, 45), 45, 0},
		"endless grace":                {podWith(math.MaxInt64, noHook), podWith(math.MaxInt64, 45), 45, 0},
		"an annotation from elsewhere": {copied, podWith(75, 45), 45, 0},
		"turned off":                   {podWith(30, execHook, noHook), podWith(30, execHook, noHook), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			warnings := Add(test.pod, test.drain)
			if diff := cmp.Diff(test.want.Spec, test.pod.Spec); diff != "" {
				t.Errorf("spec (-want +got):\n%s", diff)
			}
			if len(warnings) != test.warnings {
				t.Errorf("got warnings %q, want %d", warnings, test.warnings)
			}
		})
	}
}

// However often the API server calls, and whichever containers other webhooks add in between, the pod
// ends as if there had been one call.
func TestReinvocationEqualsOneCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grace := rapid.Int64Range(0, 120).Draw(t, "grace")
		drain := rapid.Int64Range(0, 120).Draw(t, "drain")
		sleeps := rapid.SliceOfN(rapid.Int64Range(execHook, grace), 1, 4).Draw(t, "sleeps")

		once, stepwise := podWith(grace, sleeps...), podWith(grace)
		Add(once, drain)
		for _, sleep := range sleeps {
			stepwise.Spec.Containers = append(stepwise.Spec.Containers, container(sleep))
			for range 2 {
				Add(stepwise, drain)
			}
		}
		if diff := cmp.Diff(once, stepwise); diff != "" {
			t.Fatalf("(-once +stepwise):\n%s", diff)
		}
		for i, sleep := range sleeps {
			if sleep == execHook || drain == 0 {
				continue
			}
			left := *once.Spec.TerminationGracePeriodSeconds - once.Spec.Containers[i].Lifecycle.PreStop.Sleep.Seconds
			if had := grace - max(sleep, 0); left < had {
				t.Fatalf("container %d has %ds after SIGTERM, and had %ds", i, left, had)
			}
		}
	})
}

// Anyone can write the annotation. Whatever it says, the API server must accept the pod.
func FuzzGraceAnnotation(f *testing.F) {
	for _, seed := range []string{"", "45", "-1", "1e9", strconv.FormatInt(math.MaxInt64, 10)} {
		f.Add(seed, int64(30))
	}
	f.Fuzz(func(t *testing.T, annotation string, grace int64) {
		pod := podWith(grace, noHook)
		pod.Annotations = map[string]string{graceAnnotation: annotation}
		Add(pod, 45)
		if got := *pod.Spec.TerminationGracePeriodSeconds; got < max(grace, 45) {
			t.Errorf("a grace of %d became %d", grace, got)
		}
	})
}
