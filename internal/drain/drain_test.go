package drain

import (
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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

func podWithHook(command ...string) *corev1.Pod {
	pod := podWith(30, execHook)
	pod.Spec.Containers[0].Lifecycle.PreStop.Exec.Command = slices.Clone(command)
	return pod
}

func hookOf(pod *corev1.Pod) []string { return pod.Spec.Containers[0].Lifecycle.PreStop.Exec.Command }

func TestShellHookGetsTheDrainOnce(t *testing.T) {
	behindDrain := func(shell ...string) []string {
		return append(shell, "-c", `sleep 45; exec "$@"`, "nacos-registrar-drain")
	}
	for name, test := range map[string]struct {
		own, inFront []string
		grace        int64
	}{
		"a command":         {[]string{"/bin/sh", "-c", "kill 1; sleep 5"}, behindDrain("/bin/sh"), 75},
		"a script":          {[]string{"bash", "/stop.sh"}, behindDrain("bash"), 75},
		"shell options":     {[]string{"bash", "-euc", "stop"}, behindDrain("bash"), 75},
		"through env":       {[]string{"/usr/bin/env", "bash", "-c", "stop"}, behindDrain("/usr/bin/env", "bash"), 75},
		"through busybox":   {[]string{"busybox", "sh", "-c", "stop"}, behindDrain("busybox", "sh"), 75},
		"a shorter sleep":   {[]string{"sh", "-c", "sleep 10; stop"}, behindDrain("sh"), 75},
		"a sleep, too late": {[]string{"sh", "-c", "stop; sleep 60"}, behindDrain("sh"), 75},
		"a longer sleep":    {[]string{"sh", "-c", "sleep 60 && stop"}, nil, 75},
	} {
		t.Run(name, func(t *testing.T) {
			pod, want := podWithHook(test.own...), podWithHook(slices.Concat(test.inFront, test.own)...)
			want.Spec.TerminationGracePeriodSeconds = &test.grace
			for call := 1; call <= 2; call++ {
				warnings := Add(pod, 45)
				if diff := cmp.Diff(want.Spec, pod.Spec); diff != "" || len(warnings) > 0 {
					t.Fatalf("call %d warned %q, and left (-want +got):\n%s", call, warnings, diff)
				}
			}
		})
	}
}

func TestSleepProgramIsLengthened(t *testing.T) {
	pod := podWithHook("/bin/sleep", "10")
	Add(pod, 45)
	if hook, grace := hookOf(pod), Grace(&pod.Spec); !slices.Equal(hook, []string{"/bin/sleep", "45"}) || grace != 65 {
		t.Errorf("got the hook %q and a grace of %d", hook, grace)
	}
}

func TestShellRunsTheDrainAndThenTheHook(t *testing.T) {
	pod := podWithHook("sh", "-c", `printf '%s|' "$0" "$@"; exit 3`, "it's", "two words", "$HOME")
	Add(pod, 1)
	hook := exec.CommandContext(t.Context(), hookOf(pod)[0], hookOf(pod)[1:]...)
	started := time.Now()
	printed, err := hook.Output()
	if took := time.Since(started); took < time.Second {
		t.Errorf("the hook ended after %s, within the drain", took)
	}
	if string(printed) != "it's|two words|$HOME|" || hook.ProcessState.ExitCode() != 3 {
		t.Errorf("the container's own command printed %q, and ended with %v", printed, err)
	}
}

func TestOtherHookIsLeftWithAWarning(t *testing.T) {
	httpGet := podWith(30, execHook)
	httpGet.Spec.Containers[0].Lifecycle.PreStop = &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/stop"}}
	for name, pod := range map[string]*corev1.Pod{
		"httpGet":          httpGet,
		"a program":        podWithHook("curl", "sh"),
		"one through env":  podWithHook("env", "stop"),
		"an empty command": podWithHook(),
	} {
		t.Run(name, func(t *testing.T) {
			pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{}
			want := pod.DeepCopy()
			if warnings := Add(pod, 45); len(warnings) != 1 || !strings.Contains(warnings[0], `container "app" gets no drain`) {
				t.Errorf("got the warnings %q", warnings)
			}
			if diff := cmp.Diff(want, pod); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// The API server refuses a pod whose sleep is longer than its grace.
func TestLoweredGraceShortensTheDrain(t *testing.T) {
	for lowered, want := range map[int64]int64{60: 45, 45: 45, 44: 29, 30: 20, 1: 0, 0: 0} {
		for name, pod := range map[string]*corev1.Pod{"no hook": podWith(30, noHook), "a shell hook": podWithHook("sh", "-c", "stop")} {
			Add(pod, 45)
			pod.Spec.TerminationGracePeriodSeconds = new(lowered)
			pod.Spec.Containers = append(pod.Spec.Containers, container(noHook))
			warnings := Add(pod, 45)
			if grace := Grace(&pod.Spec); grace != lowered || (len(warnings) > 0) != (want < 45) {
				t.Errorf("%s: a grace lowered to %d became %d, with the warnings %q", name, lowered, grace, warnings)
			}
			for i := range pod.Spec.Containers {
				if waits, _ := Of(&pod.Spec.Containers[i]); waits != want {
					t.Errorf("%s: with a grace of %d, container %d waits %ds, want %ds", name, lowered, i, waits, want)
				}
			}
		}
	}
}

func TestFailedProbeDoesNotWaitOutTheDrain(t *testing.T) {
	for name, test := range map[string]struct {
		sleep     int64
		own, want *int64
	}{
		"no grace of its own":    {noHook, nil, new(int64(5))},
		"a longer grace":         {noHook, new(int64(60)), new(int64(5))},
		"a shorter grace":        {noHook, new(int64(2)), new(int64(2))},
		"a sleep that we extend": {10, nil, new(int64(5))},
		"a sleep that we leave":  {60, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			pod := podWith(90, test.sleep)
			app := &pod.Spec.Containers[0]
			app.LivenessProbe = &corev1.Probe{TerminationGracePeriodSeconds: test.own}
			app.StartupProbe, app.ReadinessProbe = app.LivenessProbe.DeepCopy(), &corev1.Probe{}
			Add(pod, 45)
			// The API server refuses a grace on a readiness probe.
			want := []*corev1.Probe{{TerminationGracePeriodSeconds: test.want}, {TerminationGracePeriodSeconds: test.want}, {}}
			if diff := cmp.Diff(want, []*corev1.Probe{app.LivenessProbe, app.StartupProbe, app.ReadinessProbe}); diff != "" {
				t.Errorf("liveness, start-up and readiness probes (-want +got):\n%s", diff)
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
