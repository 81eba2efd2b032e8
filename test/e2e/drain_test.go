//go:build e2e

package e2e

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func shellHookRunsAfterDrain(t *testing.T, s service) {
	const words = "the hook ran"
	spec := s.busybox()
	spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-c", "echo " + words + " >" + lastWords + "; kill 1; sleep 5"}},
	}}
	s.cover(t)
	create(t, s.podOf(spec))
	pod := s.awaitReady(t, 1)[0]
	s.awaitListed(t, pod)
	log, err := core.Pods(appNamespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(t.Context())
	check(t, err)
	defer log.Close()

	deleted := time.Now()
	check(t, api.Delete(t.Context(), &pod))
	testenv.Eventually(t, func() error {
		if _, err := core.Pods(appNamespace).ProxyGet("http", pod.Name, strconv.Itoa(testenv.Port), "/", nil).DoRaw(t.Context()); err == nil {
			return errors.New("the pod still serves")
		}
		return nil
	})
	served := time.Since(deleted)
	t.Logf("it served for %.1f s of a drain of %s", served.Seconds(), drain)
	if served < drain {
		t.Error("it stopped before the drain had ended")
	}
	if printed, err := io.ReadAll(log); !strings.Contains(string(printed), words) {
		t.Errorf("its own hook did not run before SIGTERM: it printed %q (%v)", printed, err)
	}
	s.awaitListed(t)
}

func restartSkipsDrain(t *testing.T, s service) {
	const longDrain = 45 * time.Second
	policy := s.policy()
	policy.Spec.Drain.Duration = longDrain
	create(t, policy)
	s.awaitInjection(t, true)

	spec := s.busybox()
	spec.Containers[0].LivenessProbe = &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"false"}}},
		InitialDelaySeconds: 2, PeriodSeconds: 1, FailureThreshold: 1,
	}
	covered, plain := s.podOf(*spec.DeepCopy()), (s + "-plain").podOf(spec)
	create(t, covered)
	create(t, plain)
	if covered.Spec.Containers[0].Lifecycle == nil {
		t.Fatal("the pod has no drain to skip")
	}

	with, without := lifeBeforeRestart(t, covered), lifeBeforeRestart(t, plain)
	t.Logf("a container that fails its probe lived for %s with the drain, and for %s without", with, without)
	if with >= longDrain {
		t.Error("the kubelet waited out the drain")
	}
	check(t, api.Delete(t.Context(), covered, client.GracePeriodSeconds(1)))
}

// lifeBeforeRestart takes the kubelet's own times, which a slow test cannot stretch.
func lifeBeforeRestart(t *testing.T, pod *corev1.Pod) time.Duration {
	t.Helper()
	var ended *corev1.ContainerStateTerminated
	testenv.Eventually(t, func() error {
		check(t, api.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		for _, status := range pod.Status.ContainerStatuses {
			if ended = status.LastTerminationState.Terminated; ended != nil {
				return nil
			}
		}
		return errors.New("the container has not been restarted")
	})
	if ended.ExitCode != 0 {
		t.Errorf("the container of %s did not stop on SIGTERM: %+v", pod.Name, ended)
	}
	return ended.FinishedAt.Sub(ended.StartedAt.Time)
}
