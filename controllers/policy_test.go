package controllers_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// covered returns a scene with a server, a policy and one pod, at 127.0.1.1, whose gate is open.
func covered(t *testing.T, recovery v1alpha1.Recovery, edits ...func(*v1alpha1.RegistrationPolicy)) (*scene, *v1alpha1.RegistrationPolicy, *corev1.Pod) {
	t.Helper()
	s := newScene(t)
	s.Server(s.nacos.URL)
	policy := s.Policy(recovery, edits...)
	pod := s.ServingPod("a", "127.0.1.1")
	s.AwaitGate(pod, corev1.ConditionTrue)
	return s, policy, pod
}

func (s *scene) awaitPolicy(policy *v1alpha1.RegistrationPolicy, reason string) string {
	s.T.Helper()
	return s.AwaitCondition(policy, &policy.Status.Conditions, v1alpha1.ConditionReady, reason).Message
}

func (s *scene) awaitWeight(ip string, weight float64) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		if instance, _ := s.nacos.Instance(s.Service(), ip, testenv.Port); instance.Weight != weight {
			return fmt.Errorf("%s has weight %g, want %g", ip, instance.Weight, weight)
		}
		return nil
	})
}

func (s *scene) awaitReleased(pod *corev1.Pod) {
	s.T.Helper()
	s.Await(pod, func() error {
		if gate := testenv.Gate(pod); gate.Status != corev1.ConditionTrue || gate.Reason != v1alpha1.GateReleased {
			return fmt.Errorf("the gate is %s (%s), want it released", gate.Status, gate.Reason)
		}
		return nil
	})
}

func TestAPolicyCoversOlderPodsAndCountsThem(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	deployed := s.ServingPod("deployed", "127.0.1.1", func(p *corev1.Pod) { p.Labels["pod-template-hash"] = "7d4b" })
	annotated := s.ServingPod(strings.Repeat("long.", 50)+"pod", "127.0.1.2", func(p *corev1.Pod) {
		p.Annotations = map[string]string{v1alpha1.ReleaseIDAnnotation: "r42"}
		p.Spec.ReadinessGates = nil
	})
	bare := s.Pod("bare")
	s.ServingPod("other", "127.0.1.4", func(p *corev1.Pod) { p.Labels["app"] = "other" })
	policy := s.Policy(v1alpha1.RecoveryManual)

	for pod, release := range map[*corev1.Pod]string{deployed: "7d4b", annotated: "r42", bare: string(bare.UID)} {
		registration := s.AwaitGenerated(policy, pod)
		if want := (v1alpha1.ReleaseTarget{Name: s.Name, ReleaseID: release}); registration.Spec.ReleaseTarget != want || len(registration.OwnerReferences) != 1 {
			t.Errorf("release %+v, want %+v; owners %v", registration.Spec.ReleaseTarget, want, registration.OwnerReferences)
		}
	}
	s.awaitIPs("127.0.1.1", "127.0.1.2")
	s.awaitMore(2, nacos.OpHeartbeat)
	s.nacos.Remove(s.Service(), "127.0.1.1", testenv.Port)
	s.Await(policy, func() error {
		got := policy.Status
		if diff := cmp.Diff([]int32{3, 1, 1, 1, 1}, []int32{got.Matched, got.Registered, got.Waiting, got.Terminated, got.WithoutGate}); diff != "" {
			return fmt.Errorf("matched, registered, waiting, terminated, without gate:\n%s", diff)
		}
		return nil
	})
	s.AwaitCondition(policy, &policy.Status.Conditions, v1alpha1.ConditionGated, v1alpha1.ReasonGateMissing)
}

func TestAReplacedPodGetsANewRegistration(t *testing.T) {
	s, policy, pod := covered(t, v1alpha1.RecoveryManual)
	old := s.AwaitGenerated(policy, pod)
	s.Delete(pod)
	pod = s.ServingPod("a", "127.0.1.2", func(p *corev1.Pod) { p.Labels["controller-revision-hash"] = "two" })
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.AwaitGone(old)
	s.awaitIPs("127.0.1.2")

	last := s.AwaitGenerated(policy, pod)
	s.Delete(pod)
	s.AwaitGone(last)
}

func TestAReleaseInPlaceGetsANewRegistration(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	policy := s.Policy(v1alpha1.RecoveryManual)
	pod := s.ServingPod("a", "127.0.1.1", func(p *corev1.Pod) { p.Labels["controller-revision-hash"] = "one" })
	awaitRelease := func(want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if r := s.AwaitGenerated(policy, pod); r.Spec.ReleaseTarget.ReleaseID != want || r.Status.Phase != v1alpha1.PhaseRegistered {
				return fmt.Errorf("release %s is %s, want %s to be Registered", r.Spec.ReleaseTarget.ReleaseID, r.Status.Phase, want)
			}
			return nil
		})
		s.AwaitGate(pod, corev1.ConditionTrue)
	}
	awaitRelease("one")
	s.Patch(pod, `{"metadata":{"labels":{"controller-revision-hash":"two"}}}`)
	awaitRelease("two")
	s.Patch(pod, `{"metadata":{"annotations":{%q:"r3"}}}`, v1alpha1.ReleaseIDAnnotation)
	awaitRelease("r3")

	// The policy's own releaseID is immutable, and reaches new pods only.
	s.Patch(policy, `{"spec":{"template":{"weight":2,"releaseTarget":{"releaseID":"r4"}}}}`)
	s.awaitWeight("127.0.1.1", 2)
	s.wantWrites("127.0.1.1", 4, 2)
}

func TestSeveralPoliciesListSeveralPorts(t *testing.T) {
	s, _, pod := covered(t, v1alpha1.RecoveryManual)
	moves := s.RecordGate(pod)
	second := func(name string, port intstr.IntOrString) *v1alpha1.InstanceRegistration {
		return s.AwaitGenerated(s.Policy(v1alpha1.RecoveryManual, func(p *v1alpha1.RegistrationPolicy) { p.Name, p.Spec.Template.Endpoint.Port = name, port }), pod)
	}
	s.AwaitRegistered(second("grpc", intstr.FromString("9090")))
	s.AwaitPhase(second("mistyped", intstr.FromString("htpp")), v1alpha1.PhaseWaiting, v1alpha1.ReasonPortNotFound)
	s.awaitMore(2, nacos.OpHeartbeat)
	s.awaitIPs("127.0.1.1", "127.0.1.1")
	s.wantMoves(moves)

	mistyped := testenv.NewPolicy(s.Name, "", "mistyped", "")
	s.WantText(s.awaitPolicy(mistyped, v1alpha1.ReasonPodsBlocked), "htpp")
	s.Patch(mistyped, `{"spec":{"template":{"endpoint":{"port":9091}}}}`)
	s.awaitIPs("127.0.1.1", "127.0.1.1", "127.0.1.1")
	s.awaitPolicy(mistyped, v1alpha1.ReasonPolicyActive)
	s.wantMoves(moves)
}

func TestMetadataFrom(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{"zone": "east"}}}
	s.Create(node)
	policy := s.Policy(v1alpha1.RecoveryManual, func(p *v1alpha1.RegistrationPolicy) {
		p.Spec.Template.Metadata = map[string]string{"lane": "blue", "fallback": "kept"}
		p.Spec.MetadataFrom = []v1alpha1.MetadataSource{
			{Key: "version", Label: "v"}, {Key: "lane", Annotation: "lane"}, {Key: "zone", NodeLabel: "zone"}, {Key: "fallback", Label: "absent"},
		}
	})
	pod := s.ServingPod("a", "127.0.1.1", func(p *corev1.Pod) {
		p.Labels["v"], p.Annotations, p.Spec.NodeName = "1.4", map[string]string{"lane": "绿", "private": "x"}, node.Name
	})
	registration := s.AwaitGenerated(policy, pod)
	want := map[string]string{"version": "1.4", "lane": "绿", "zone": "east", "fallback": "kept"}
	published := func() error {
		if registration.Status.Phase != v1alpha1.PhaseRegistered || !cmp.Equal(want, registration.Status.Instance.Metadata) {
			return fmt.Errorf("status is %+v, want metadata %v", registration.Status, want)
		}
		return nil
	}
	s.Await(registration, published)

	s.Patch(node, `{"metadata":{"labels":{"zone":"west"}}}`)
	want["zone"] = "west"
	s.Await(registration, published)

	s.Patch(pod, `{"metadata":{"annotations":{"lane":%q}}}`, strings.Repeat("x", 800))
	s.WantText(s.awaitPolicy(policy, v1alpha1.ReasonPodsRejected), "Pod a", "700 characters")
	s.Await(registration, published)
}

func TestAnnotationsOverrideTheTemplate(t *testing.T) {
	s, policy, pod := covered(t, v1alpha1.RecoveryManual)
	annotate := func(key, value string) { s.Patch(pod, `{"metadata":{"annotations":{%q:%s}}}`, key, value) }
	annotate(v1alpha1.WeightAnnotation, `"0.25"`)
	s.awaitWeight("127.0.1.1", 0.25)
	annotate(v1alpha1.WeightAnnotation, `"NaN"`)
	s.WantText(s.awaitPolicy(policy, v1alpha1.ReasonPodsRejected), v1alpha1.WeightAnnotation)
	s.awaitWeight("127.0.1.1", 0.25)
	annotate(v1alpha1.WeightAnnotation, `null`)
	s.awaitWeight("127.0.1.1", 1)
	s.awaitPolicy(policy, v1alpha1.ReasonPolicyActive)

	annotate(v1alpha1.SuspendAnnotation, `"true"`)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	annotate(v1alpha1.SuspendAnnotation, `null`)
	s.AwaitGate(pod, corev1.ConditionTrue)
}

func TestAPolicyEditRestartsNoPod(t *testing.T) {
	s, policy, pod := covered(t, v1alpha1.RecoveryManual)
	moves := s.RecordGate(pod)
	s.Patch(policy, `{"spec":{"template":{"weight":2,"nacos":{"service":"renamed"}}}}`)
	s.awaitWeight("127.0.1.1", 2)
	if got := s.AwaitGenerated(policy, s.Pod("new")).Spec.Nacos.Service; got != "renamed" {
		t.Errorf("a new pod goes to service %s", got)
	}

	s.Patch(policy, `{"spec":{"selector":{"matchExpressions":[{"key":"app","operator":"Like"}]}}}`)
	s.awaitPolicy(policy, v1alpha1.ReasonInvalidSelector)
	s.awaitMore(2, nacos.OpHeartbeat)
	s.wantWrites("127.0.1.1", 2, 0)
	s.wantMoves(moves)
}

func TestAPodThatNothingCoversAnyMoreIsReleased(t *testing.T) {
	for name, uncover := range map[string]func(*scene, *v1alpha1.RegistrationPolicy, *corev1.Pod){
		"policy deleted": func(s *scene, policy *v1alpha1.RegistrationPolicy, _ *corev1.Pod) { s.Delete(policy) },
		"pod relabelled": func(s *scene, _ *v1alpha1.RegistrationPolicy, pod *corev1.Pod) {
			s.Patch(pod, `{"metadata":{"labels":{"app":"debug"}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, policy, pod := covered(t, v1alpha1.RecoveryManual)
			moves, registration := s.RecordGate(pod), s.AwaitGenerated(policy, pod)
			uncover(s, policy, pod)
			s.AwaitGone(registration)
			s.awaitReleased(pod)
			s.wantWrites("127.0.1.1", 1, 1)
			s.wantMoves(moves)
		})
	}
	t.Run("policy deleted just after the webhook ran", func(t *testing.T) {
		s := newScene(t)
		s.awaitReleased(s.Pod("a", func(p *corev1.Pod) { p.Annotations = map[string]string{v1alpha1.InjectedAnnotation: "true"} }))
	})
}

func TestAPolicyLeavesAHandWrittenRegistrationAlone(t *testing.T) {
	s, pod, handWritten := registered(t, func(r *v1alpha1.InstanceRegistration) {
		r.Spec.Weight, r.Spec.Endpoint.Port, r.Labels = new(5.0), intstr.FromInt32(testenv.Port), map[string]string{v1alpha1.PolicyLabel: r.Namespace}
	})
	policy := s.Policy(v1alpha1.RecoveryManual)
	s.Await(policy, func() error {
		if policy.Status.Registered != 1 {
			return fmt.Errorf("status is %+v", policy.Status)
		}
		return nil
	})
	s.AwaitRegistered(handWritten)
	if n := len(s.Registrations()); n != 1 || handWritten.Generation != 1 {
		t.Errorf("%d registrations, and the hand-written one is at generation %d", n, handWritten.Generation)
	}

	s.Delete(handWritten)
	s.AwaitRegistered(s.AwaitGenerated(policy, pod))
	s.awaitWeight("127.0.1.1", 1)
}

func TestADeletedGeneratedRegistrationIsMadeAgain(t *testing.T) {
	s, policy, pod := covered(t, v1alpha1.RecoveryManual)
	s.Delete(s.AwaitGenerated(policy, pod))
	testenv.Eventually(t, func() error {
		if n := s.sent(nacos.OpRegister, "127.0.1.1"); n != 2 {
			return fmt.Errorf("%d registrations, want 2", n)
		}
		return nil
	})
	s.awaitIPs("127.0.1.1")
}

func TestAGateClosesWhenItsRemadeRegistrationFails(t *testing.T) {
	s, policy, pod := covered(t, v1alpha1.RecoveryManual)
	s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.Fail(400))
	s.Delete(s.AwaitGenerated(policy, pod))
	s.AwaitGate(pod, corev1.ConditionFalse)
}

func TestRecoveryFromANacosRestart(t *testing.T) {
	outage := func(s *scene, registration *v1alpha1.InstanceRegistration) {
		s.nacos.Stop()
		s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
		s.awaitServer(testenv.NewServer(s.Name, ""), v1alpha1.ReasonServerUnreachable)
		s.nacos.Restart()
	}
	t.Run("Automatic and KeepServing", func(t *testing.T) {
		s, policy, pod := covered(t, v1alpha1.RecoveryAutomatic, func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.OnLeaseLoss = v1alpha1.KeepServing })
		moves, registration := s.RecordGate(pod), s.AwaitGenerated(policy, pod)
		outage(s, registration)
		s.AwaitRegistered(registration)
		s.awaitIPs("127.0.1.1")
		s.wantWrites("127.0.1.1", 2, 0)
		s.wantMoves(moves)
		if registration.Status.Recoveries != 1 {
			t.Errorf("status.recoveries is %d", registration.Status.Recoveries)
		}
	})
	t.Run("Automatic and MarkUnready", func(t *testing.T) {
		s, policy, pod := covered(t, v1alpha1.RecoveryAutomatic)
		moves, registration := s.RecordGate(pod), s.AwaitGenerated(policy, pod)
		outage(s, registration)
		s.AwaitListed(registration, v1alpha1.ReasonListed)
		s.wantMoves(moves, corev1.ConditionFalse, corev1.ConditionTrue)
	})
	t.Run("Manual", func(t *testing.T) {
		s, policy, pod := covered(t, v1alpha1.RecoveryManual)
		registration := s.AwaitGenerated(policy, pod)
		outage(s, registration)
		s.awaitMore(2, nacos.OpList)
		s.AwaitPhase(registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
		s.awaitIPs()

		s.Patch(registration, `{"spec":{"lifecycle":1}}`)
		s.AwaitGate(pod, corev1.ConditionTrue)
	})
}
