package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestAFailedHeartbeatTerminates(t *testing.T) {
	for name, test := range map[string]struct {
		fault  nacostest.Fault
		reason string
	}{
		"500":       {nacostest.Fail(http.StatusInternalServerError), v1alpha1.ReasonUnavailable},
		"403":       {nacostest.Fail(http.StatusForbidden), v1alpha1.ReasonUnauthorized},
		"lost":      {nacostest.LoseReply(), v1alpha1.ReasonUnavailable},
		"cut short": {nacostest.CutReply(), v1alpha1.ReasonUnavailable},
		"HTML":      {nacostest.Reply(http.StatusOK, "<html>raw-body</html>"), v1alpha1.ReasonInvalid},
		"empty":     {nacostest.Reply(http.StatusOK, ""), v1alpha1.ReasonInvalid},
		"huge":      {nacostest.Reply(http.StatusOK, strings.Repeat("raw-body", 1<<18)), v1alpha1.ReasonInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			s, pod, registration := registered(t)
			s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), test.fault.Times(1))
			if message := s.AwaitPhase(registration, v1alpha1.PhaseTerminated, test.reason); strings.Contains(message, "raw-body") {
				t.Errorf("the message repeats the reply: %s", message)
			}
			s.AwaitGate(pod, corev1.ConditionFalse)
			s.awaitIPs()
			s.AwaitEvent("InstanceRegistration", test.reason)
			s.AwaitEvent("Pod", test.reason)
			s.wantWrites("127.0.1.1", 1, 1)
		})
	}
}

func TestTheLatchIsStoredAndTheGateClosedBeforeTheDeregistration(t *testing.T) {
	s, pod, registration := registered(t)
	var atRequest atomic.Value
	s.nacos.OnRequest(func(request nacostest.Request) {
		var storedPod corev1.Pod
		var stored v1alpha1.InstanceRegistration
		if request.Op == nacos.OpDeregister &&
			s.Client.Get(t.Context(), client.ObjectKeyFromObject(registration), &stored) == nil &&
			s.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &storedPod) == nil {
			atRequest.Store(fmt.Sprint(stored.Status.Phase, " ", testenv.Gate(&storedPod).Status))
		}
	})
	s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), nacostest.Fail(500))
	s.awaitIPs()
	if got := atRequest.Load(); got != "Terminated False" {
		t.Errorf("phase and gate at the deregistration: %v", got)
	}
}

func TestNothingButANewLifecycleOpensTheLatch(t *testing.T) {
	s, pod, registration := registered(t, func(r *v1alpha1.InstanceRegistration) { r.Spec.Lifecycle = 5 })
	s.nacos.Restart()
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable), "spec.lifecycle")
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitMore(1, nacos.OpList)
	moves := s.RecordGate(pod)
	s.nacos.ClearRequests()

	s.Report(pod, "127.0.1.1", false)
	s.Report(pod, "127.0.1.1", true)
	for _, spec := range []string{`{"weight":2}`, `{"suspend":true}`, `{"suspend":false}`, `{"lifecycle":2}`} {
		s.Patch(registration, `{"spec":%s}`, spec)
		s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
	}
	s.awaitMore(2, nacos.OpList)
	if sent := s.nacos.Requests(nacos.OpRegister, nacos.OpHeartbeat, nacos.OpDeregister); len(sent) > 0 {
		t.Fatalf("%d requests after the latch, the first to %s", len(sent), sent[0].Op)
	}
	s.wantMoves(moves)

	s.Patch(registration, `{"spec":{"lifecycle":3}}`)
	s.AwaitRegistered(registration)
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.wantWrites("127.0.1.1", 1, 0)
}

func TestAfterNotFoundOnlyAPersistentInstanceIsDeregistered(t *testing.T) {
	for mode, deregistrations := range map[v1alpha1.Mode]int{v1alpha1.ModeEphemeral: 0, v1alpha1.ModePersistent: 1} {
		t.Run(string(mode), func(t *testing.T) {
			s, pod, registration := registered(t, func(r *v1alpha1.InstanceRegistration) { r.Spec.Mode = mode })
			s.awaitMore(1, nacos.OpHeartbeat)
			s.nacos.Remove(s.Service(), "127.0.1.1", testenv.Port)
			s.AwaitGate(pod, corev1.ConditionFalse)
			s.Delete(registration)
			s.AwaitGone(registration)
			s.wantWrites("127.0.1.1", 1, deregistrations)
		})
	}
}

func TestAFailedFirstRegistrationKeepsThePodUnready(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.LoseReply().Times(1))
	pod := s.ServingPod("a", "127.0.1.1")
	moves := s.RecordGate(pod)
	s.AwaitPhase(s.Registration(pod), v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
	s.awaitIPs()
	s.awaitMore(1, nacos.OpList)
	s.wantWrites("127.0.1.1", 1, 1)
	s.wantMoves(moves, corev1.ConditionFalse)
}

func TestKeepServingLeavesTheGateAndTheEntry(t *testing.T) {
	s, pod, registration := registered(t, keepServing)
	moves := s.RecordGate(pod)
	s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), nacostest.Fail(500).Times(1))
	s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)

	s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.Fail(500).Times(1))
	s.Patch(registration, `{"spec":{"lifecycle":1}}`)
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable), "registration failed")
	s.awaitMore(2, nacos.OpList)
	s.awaitIPs("127.0.1.1")
	s.wantWrites("127.0.1.1", 2, 0)
	s.wantMoves(moves)
	if !registration.Status.Kept {
		t.Error("status.kept is false")
	}

	s.Report(pod, "127.0.1.1", false)
	s.awaitIPs()
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.wantWrites("127.0.1.1", 2, 1)
}

func TestAKeptEntryLeavesWhenThePodsAddressChanges(t *testing.T) {
	s, pod, registration := registered(t, keepServing)
	s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), nacostest.Fail(500).Times(1))
	s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
	if !registration.Status.Kept {
		t.Fatal("status.kept is false")
	}
	s.awaitIPs("127.0.1.1")
	s.wantWrites("127.0.1.1", 1, 0)
	s.Report(pod, "127.0.1.2", true)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
}

func TestASlowHeartbeatIsNoFailureAndEndsBeforeTheDeregistration(t *testing.T) {
	s, pod, registration := registered(t)
	answer := s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), nacostest.Hang())
	testenv.Eventually(t, func() error {
		if beats := s.nacos.Requests(nacos.OpHeartbeat); len(beats) == 0 || beats[len(beats)-1].Outcome != nacostest.Pending {
			return fmt.Errorf("none of %d heartbeats hangs", len(beats))
		}
		return nil
	})
	s.Report(pod, "127.0.1.1", false)
	s.awaitMore(1, nacos.OpList)
	s.wantWrites("127.0.1.1", 1, 0)
	answer()
	s.AwaitListed(registration, v1alpha1.ReasonNotRegistered)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonContainersNotReady)
	s.wantWrites("127.0.1.1", 1, 1)
}
