package controllers_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestAPodIsListedExactlyWhileItServes(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		for _, mode := range []v1alpha1.Mode{v1alpha1.ModeEphemeral, v1alpha1.ModePersistent} {
			t.Run(string(flavour)+"/"+string(mode), func(t *testing.T) {
				s := newScene(t, nacostest.WithFlavour(flavour))
				s.Server(s.nacos.URL)
				pod := s.Pod("a")
				registration := s.Registration(pod, func(r *v1alpha1.InstanceRegistration) { r.Spec.Mode = mode })
				s.Report(pod, "127.0.1.1", false)
				s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonContainersNotReady)
				s.AwaitGate(pod, corev1.ConditionFalse)
				s.wantWrites("127.0.1.1", 0, 0)

				s.Report(pod, "127.0.1.1", true)
				s.AwaitGate(pod, corev1.ConditionTrue)
				s.AwaitListed(registration, v1alpha1.ReasonListed)
				if got := s.instance("127.0.1.1").Persistent; got != (mode == v1alpha1.ModePersistent) {
					t.Errorf("persistent is %t in mode %s", got, mode)
				}

				s.Report(pod, "127.0.1.1", false)
				s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonContainersNotReady)
				s.AwaitGate(pod, corev1.ConditionFalse)
				s.awaitIPs()
				s.wantWrites("127.0.1.1", 1, 1)
				if events := s.Events(); len(events) > 0 && events[0].Reason != v1alpha1.ReasonServerNotFound {
					t.Errorf("a normal life had the Event %s", events[0].Reason)
				}
			})
		}
	}
}

func TestOnlyNamedMetadataAndOurMarksArePublished(t *testing.T) {
	const awkward = `华东 a+b&c=%41 "q"`
	s, pod, _ := registered(t, func(r *v1alpha1.InstanceRegistration) {
		r.Spec.Weight, r.Spec.Metadata = new(0.5), map[string]string{"区域": awkward}
	})
	got := s.instance("127.0.1.1")
	if diff := cmp.Diff(map[string]string{
		"区域": awkward, nacos.InstanceIDKey: string(pod.UID) + "-8080", nacos.InstallationKey: installation,
		"preserved.heart.beat.interval": "1000", "preserved.heart.beat.timeout": "30000", "preserved.ip.delete.timeout": "60000",
	}, got.Metadata); diff != "" || got.Weight != 0.5 {
		t.Errorf("weight %g, metadata:\n%s", got.Weight, diff)
	}
}

func TestWhatAWithdrawalNeedsIsStoredBeforeTheFirstRequest(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	var atRequest atomic.Pointer[v1alpha1.InstanceRegistration]
	s.nacos.OnRequest(func(request nacostest.Request) {
		var stored v1alpha1.InstanceRegistration
		if request.Op == nacos.OpRegister && s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: "a"}, &stored) == nil {
			atRequest.Store(&stored)
		}
	})
	pod, _ := s.serve("a", "127.0.1.1")
	stored := atRequest.Load()
	if !slices.Contains(stored.Finalizers, v1alpha1.Finalizer) || stored.Status.Pod.UID != pod.UID || stored.Status.Instance.Address != "127.0.1.1:8080" {
		t.Errorf("at the first request: finalizers %v, status %+v", stored.Finalizers, stored.Status)
	}
	if len(pod.Finalizers) > 0 {
		t.Errorf("the pod has finalizers %v", pod.Finalizers)
	}
}

func TestHeartbeatsWriteNothingToKubernetes(t *testing.T) {
	s, pod, registration := registered(t)
	s.AwaitListed(registration, v1alpha1.ReasonListed)
	versions := []string{pod.ResourceVersion, registration.ResourceVersion}
	s.awaitMore(4, nacos.OpHeartbeat)
	s.AwaitRegistered(registration)
	s.AwaitGate(pod, corev1.ConditionTrue)
	if now := []string{pod.ResourceVersion, registration.ResourceVersion}; !slices.Equal(now, versions) {
		t.Errorf("resource versions went from %v to %v", versions, now)
	}
	s.wantWrites("127.0.1.1", 1, 0)
}

func TestIPv6(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	_, registration := s.serve("a", "::1", func(r *v1alpha1.InstanceRegistration) { r.Spec.Endpoint.IPFamily = corev1.IPv6Protocol })
	s.awaitIPs("::1")
	if got := registration.Status.Instance.Address; got != "[::1]:8080" {
		t.Errorf("the address is %s", got)
	}
}

func TestANewIPMovesTheEntry(t *testing.T) {
	s, pod, _ := registered(t)
	s.Report(pod, "127.0.1.2", true)
	s.awaitIPs("127.0.1.2")
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.wantWrites("127.0.1.1", 1, 1)
	s.wantWrites("127.0.1.2", 1, 0)
}

func TestSuspend(t *testing.T) {
	s, pod, registration := registered(t)
	s.Patch(registration, `{"spec":{"suspend":true}}`)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonSuspended)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.Patch(registration, `{"spec":{"suspend":false}}`)
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.wantWrites("127.0.1.1", 2, 1)
}

func TestAPodThatIsBeingDeletedLeavesBeforeItIsGone(t *testing.T) {
	s, pod, registration := registered(t)
	s.Patch(pod, `{"metadata":{"finalizers":["example.com/draining"]}}`)
	s.Delete(pod)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonPodTerminating)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.wantWrites("127.0.1.1", 1, 1)
}

func TestDeletingTheLastRegistrationClosesTheGate(t *testing.T) {
	s, pod, registration := registered(t)
	s.Delete(registration)
	s.AwaitGone(registration)
	s.wantWrites("127.0.1.1", 1, 1)
	if gate := s.AwaitGate(pod, corev1.ConditionFalse); gate.Reason != v1alpha1.GateRegistrationDeleted {
		t.Errorf("the gate's reason is %s", gate.Reason)
	}
}

func TestAPodWithoutTheGateIsRegisteredAndLeftAlone(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	pod := s.ServingPod("a", "127.0.1.1", func(p *corev1.Pod) { p.Spec.ReadinessGates = nil })
	moves := s.RecordGate(pod)
	s.AwaitListed(s.Registration(pod), v1alpha1.ReasonListed)
	s.wantMoves(moves)
}

func TestAnEditIsOneRegistrationWithNoGap(t *testing.T) {
	s, pod, registration := registered(t)
	moves := s.RecordGate(pod)
	s.Patch(registration, `{"spec":{"weight":3,"metadata":{"lane":"green"},"lease":{"heartbeatTimeout":"40s"}}}`)
	s.AwaitRegistered(registration)
	if got := s.instance("127.0.1.1"); got.Weight != 3 || got.Metadata["lane"] != "green" || got.Metadata["preserved.heart.beat.timeout"] != "40000" {
		t.Errorf("Nacos holds %+v", got)
	}
	s.awaitMore(2, nacos.OpHeartbeat)
	s.wantWrites("127.0.1.1", 2, 0)
	s.wantMoves(moves)
}

func TestARefusedEditKeepsTheOldLease(t *testing.T) {
	s, pod, registration := registered(t)
	moves := s.RecordGate(pod)
	s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.Fail(400).Times(1))
	s.Patch(registration, `{"spec":{"weight":3}}`)
	s.AwaitCondition(registration, &registration.Status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonEditRefused)
	s.awaitMore(2, nacos.OpHeartbeat)
	s.AwaitRegistered(registration)
	if stored, held := registration.Status.Instance.Weight, s.instance("127.0.1.1").Weight; stored != 1 || held != 1 {
		t.Errorf("status has weight %g and Nacos %g, want the old 1", stored, held)
	}
	s.wantWrites("127.0.1.1", 2, 0)

	s.Patch(registration, `{"spec":{"lifecycle":1}}`)
	s.AwaitRegistered(registration)
	if meta.FindStatusCondition(registration.Status.Conditions, v1alpha1.ConditionUpToDate) != nil || s.instance("127.0.1.1").Weight != 3 {
		t.Errorf("the edit did not go through: %+v", registration.Status)
	}
	s.wantMoves(moves)
}

func TestANewPodOfTheSameName(t *testing.T) {
	revision := func(hash string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Labels["controller-revision-hash"] = hash }
	}
	s := newScene(t)
	s.Server(s.nacos.URL)
	pod := s.ServingPod("a", "127.0.1.1", revision("one"))
	registration := s.Registration(pod)
	s.AwaitRegistered(registration)
	s.nacos.Remove(s.Service(), "127.0.1.1", testenv.Port)
	s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)

	s.Delete(pod)
	pod = s.ServingPod("a", "127.0.1.2", revision("one"))
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.awaitIPs("127.0.1.2")

	s.Delete(pod)
	pod = s.ServingPod("a", "127.0.1.3", revision("two"))
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonRevisionChanged), `"one"`, `"two"`)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.wantWrites("127.0.1.3", 0, 0)
}

func TestTheLastStateOfAFlappingPodWins(t *testing.T) {
	s, pod, registration := registered(t)
	for _, last := range []bool{true, false} {
		for i := range 30 {
			s.Report(pod, "127.0.1.1", i%2 == 1)
		}
		s.Report(pod, "127.0.1.1", last)
		// An edit that comes after the flaps shows, once observed, that they have been seen too.
		s.Patch(registration, `{"spec":{"metadata":{"last":"%t"}}}`, last)
		testenv.Eventually(t, func() error {
			instance, listed := s.nacos.Instance(s.Service(), "127.0.1.1", testenv.Port)
			if listed != last || (listed && instance.Metadata["last"] != "true") {
				return fmt.Errorf("listed is %t, want %t", listed, last)
			}
			return nil
		})
		s.AwaitGate(pod, map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[last])
	}
}

func TestAPodIsListedOnlyWhileItsOtherGatesAreOpen(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	pod := s.ServingPod("a", "127.0.1.1", func(p *corev1.Pod) {
		p.Spec.ReadinessGates = append(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: "InPlaceUpdateReady"})
	})
	setGate := func(status string) {
		s.Must(s.Client.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType,
			fmt.Appendf(nil, `{"status":{"conditions":[{"type":"InPlaceUpdateReady","status":%q}]}}`, status))))
	}
	policy := s.Policy(v1alpha1.RecoveryManual)
	registration := s.AwaitGenerated(policy, pod)
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonOtherGateClosed), "InPlaceUpdateReady", "ignoreReadinessGates")
	setGate("True")
	s.AwaitGate(pod, corev1.ConditionTrue)
	setGate("False")
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.Patch(policy, `{"spec":{"template":{"ignoreReadinessGates":["InPlaceUpdateReady"]}}}`)
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.wantWrites("127.0.1.1", 2, 1)
}
