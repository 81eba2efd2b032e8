package controllers_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestEachObstacleIsNamedAndClearsByItself(t *testing.T) {
	s := newScene(t, nacostest.WithUser("shop", "s3cret"))
	registration := s.Registration(testenv.NewPod(s.Name, "a"))
	waits := func(reason string, words ...string) {
		t.Helper()
		s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, reason), words...)
		s.wantWrites("127.0.1.1", 0, 0)
	}
	waits(v1alpha1.ReasonPodNotFound, `"a"`)

	pod := s.ServingPod("a", "::1", func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports[0].Name = "web"
		p.Annotations = map[string]string{v1alpha1.ReleaseIDAnnotation: "R1"}
	})
	waits(v1alpha1.ReasonReleaseMismatch, `"R1"`, `"r1"`)
	s.Patch(pod, `{"metadata":{"annotations":{%q:"r1"}}}`, v1alpha1.ReleaseIDAnnotation)
	waits(v1alpha1.ReasonPortNotFound, "web", "spec.endpoint.port")

	s.Delete(pod)
	pod = s.ServingPod("a", "::1", func(p *corev1.Pod) { p.Spec.Containers[0].Ports[0].Protocol = corev1.ProtocolUDP })
	waits(v1alpha1.ReasonPortNotTCP, "TCP")
	s.Delete(pod)
	pod = s.ServingPod("a", "::1")
	waits(v1alpha1.ReasonIPFamilyNotFound, "spec.endpoint.ipFamily")
	s.Report(pod, "127.0.1.1", true)
	waits(v1alpha1.ReasonServerNotFound, s.Name)

	s.nacos.Stop()
	server := s.Server(s.nacos.URL, func(server *v1alpha1.NacosServer) { server.Spec.Access = []v1alpha1.AccessRule{} })
	waits(v1alpha1.ReasonAccessDenied, "spec.access")
	s.Patch(server, `{"spec":{"access":null}}`)
	waits(v1alpha1.ReasonServerUnreachable, "spec.url")
	s.nacos.Start()
	waits(v1alpha1.ReasonLoginFailed, "spec.auth.secretRef")
	s.Patch(server, `{"spec":{"auth":{"secretRef":{"name":%q}}}}`, s.Name)
	waits(v1alpha1.ReasonSecretNotFound, home)
	secret, _ := s.Secret(home, "", map[string]string{"username": "shop"})
	waits(v1alpha1.ReasonSecretInvalid, "password")
	s.Patch(secret, `{"stringData":{"password":"wrong"}}`)
	waits(v1alpha1.ReasonLoginFailed, secret.Name)
	s.AwaitGate(pod, corev1.ConditionFalse)

	s.Patch(secret, `{"stringData":{"password":"s3cret\r\n"}}`)
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.wantWrites("127.0.1.1", 1, 0)
}

func TestAPinnedUIDRefusesAnotherPod(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	pod := s.ServingPod("a", "127.0.1.1")
	registration := s.Registration(pod, func(r *v1alpha1.InstanceRegistration) { r.Spec.Pod.UID = pod.UID })
	s.AwaitRegistered(registration)
	s.Delete(pod)
	pod = s.ServingPod("a", "127.0.1.1")
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonPodUIDMismatch), string(pod.UID))
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.wantWrites("127.0.1.1", 1, 1)
}

func TestMetadataThatNacosCountsAsTooLongIsNotSent(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	registration := s.Registration(s.ServingPod("a", "127.0.1.1"), func(r *v1alpha1.InstanceRegistration) {
		r.Spec.Metadata = map[string]string{"k": strings.Repeat("😀", 600)}
	})
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonInvalidSpec), "metadata")
	s.wantWrites("127.0.1.1", 0, 0)
}

func TestAccessFollowsTheNamespacesLabels(t *testing.T) {
	s := newScene(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}
	s.Patch(namespace, `{"metadata":{"labels":{"team":"shop"}}}`)
	s.Server(s.nacos.URL, func(server *v1alpha1.NacosServer) {
		server.Spec.Access = []v1alpha1.AccessRule{{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "shop"}}, Services: []string{"scene-*"},
		}}
	})
	pod, registration := s.serve("a", "127.0.1.1")
	s.Patch(namespace, `{"metadata":{"labels":{"team":"bank"}}}`)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonAccessDenied)
	s.AwaitGate(pod, corev1.ConditionFalse)
	s.awaitIPs()
	s.wantWrites("127.0.1.1", 1, 1)
}

func TestALossOfAccessClosesNoKeepServingGate(t *testing.T) {
	s, pod, registration := registered(t, keepServing)
	moves, server := s.RecordGate(pod), testenv.NewServer(s.Name, "")
	s.Patch(server, `{"spec":{"access":[]}}`)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonAccessDenied)
	s.AwaitListed(registration, v1alpha1.ReasonNotRegistered)
	if s.awaitIPs(); !registration.Status.Kept || registration.Status.Instance != nil {
		t.Errorf("the status is %+v, want it kept without an instance", registration.Status)
	}

	s.nacos.Stop()
	s.awaitServer(server, v1alpha1.ReasonServerUnreachable)
	s.Patch(server, `{"spec":{"access":null}}`)
	s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonServerUnreachable)
	s.nacos.Start()
	s.AwaitListed(registration, v1alpha1.ReasonListed)
	s.wantWrites("127.0.1.1", 2, 1)
	s.wantMoves(moves)
}

func TestASecondRegistrationOfAnAddressWaitsForTheFirst(t *testing.T) {
	s, first, _ := registered(t)
	second := s.ServingPod("b", "127.0.1.1")
	registration := s.Registration(second)
	s.WantText(s.AwaitPhase(registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonAddressInUse), "registration a")

	// The old pod's deregistration is answered late, and must not come after the new pod's registration.
	answer := s.nacos.Inject(nacostest.On(nacos.OpDeregister), nacostest.Hang())
	s.Delete(first)
	testenv.Eventually(t, func() error {
		if s.sent(nacos.OpDeregister, "127.0.1.1") == 0 {
			return fmt.Errorf("%s is not being deregistered", first.Name)
		}
		return nil
	})
	s.awaitMore(1, nacos.OpList)
	s.wantWrites("127.0.1.1", 1, 1)
	answer()
	s.AwaitGate(second, corev1.ConditionTrue)
	if got := s.instance("127.0.1.1").Metadata[nacos.InstanceIDKey]; got != string(second.UID)+"-8080" {
		t.Errorf("Nacos lists %s, want the new pod", got)
	}
	s.wantWrites("127.0.1.1", 2, 1)
}

func TestOnePodCanBeListedOnTwoServers(t *testing.T) {
	s, pod, _ := registered(t)
	other := cluster.StartSimulator(t)
	s.Create(testenv.NewServer(s.Name+"-2", other.URL))
	s.AwaitRegistered(s.Registration(pod, func(r *v1alpha1.InstanceRegistration) { r.Name, r.Spec.Nacos.Server = "second", s.Name+"-2" }))
	if here, there := len(s.nacos.AllInstances()), len(other.AllInstances()); here != 1 || there != 1 {
		t.Errorf("the servers hold %d and %d instances, want one each", here, there)
	}
}

func TestTheGateWaitsForAllRegistrationsButANewOneDoesNotCloseIt(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	pod := s.Pod("a")
	first := s.Registration(pod)
	suspended := func(name string) *v1alpha1.InstanceRegistration {
		return s.Registration(pod, func(r *v1alpha1.InstanceRegistration) {
			r.Name, r.Spec.Nacos.Service, r.Spec.Suspend = name, name, true
		})
	}
	second := suspended("second")
	s.AwaitPhase(second, v1alpha1.PhaseWaiting, v1alpha1.ReasonSuspended)
	s.AwaitGate(pod, corev1.ConditionFalse)
	moves := s.RecordGate(pod)
	s.Report(pod, "127.0.1.1", true)
	s.AwaitListed(first, v1alpha1.ReasonListed)
	s.wantMoves(moves)

	s.Patch(second, `{"spec":{"suspend":false}}`)
	s.AwaitGate(pod, corev1.ConditionTrue)
	s.AwaitPhase(suspended("third"), v1alpha1.PhaseWaiting, v1alpha1.ReasonSuspended)
	s.awaitMore(2, nacos.OpHeartbeat)
	s.wantMoves(moves, corev1.ConditionTrue)

	s.Patch(second, `{"spec":{"suspend":true}}`)
	s.AwaitGate(pod, corev1.ConditionFalse)
}
