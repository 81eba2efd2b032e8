package controllers

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func choosing(choice v1alpha1.SelfRegistration) policyEdit {
	return func(p *v1alpha1.RegistrationPolicy) { p.Spec.SelfRegistration = choice }
}

// replaced is what the webhook does to a pod.
func replaced(pod *corev1.Pod) {
	guarded(pod)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.SelfRegistrationAnnotation, v1alpha1.SelfRegistrationReplaced)
}

// addSpringPod creates a pod that registers itself.
func (s *story) addSpringPod(name, ip string, edit func(*nacostest.Instance)) *corev1.Pod {
	instance := nacostest.Instance{
		Service: modelService, IP: ip, Port: testenv.Port, Weight: 1, SDK: true,
		Metadata: map[string]string{nacos.RegisterSourceKey: v1alpha1.RegisterSourceSpringCloud},
	}
	edit(&instance)
	s.nacos.Add(instance)
	return s.addPod("shop", name, ip, func(p *corev1.Pod) { p.Spec.ReadinessGates = nil })
}

func TestReplaceAndRestore(t *testing.T) {
	tell(t, "there and back", func(s *story) {
		old := s.addSpringPod("old", "127.0.0.1", func(*nacostest.Instance) {})
		s.pass(time.Second)
		policy := s.addPolicy("shop", modelService.Name, choosing(v1alpha1.SelfRegistrationReplace))
		s.pass(time.Second / 2)
		s.wantCondition(policy, v1alpha1.ConditionTargetVerified, "True/TargetSeen")
		s.wantCondition(policy, v1alpha1.ConditionProtected, "False/SelfRegistered", "rollout restart")

		fresh := s.addPod("shop", "new", "127.0.0.2", replaced)
		s.pass(5 * time.Second)
		ours, _ := s.nacos.Instance(modelService, "127.0.0.2", testenv.Port)
		if status := latest(s, policy).Status; !s.gateOpen(fresh) || ours.Metadata[nacos.RegisterSourceKey] != "SPRING_CLOUD" ||
			status.Matched != 2 || status.Registered != 1 || status.SelfRegistered != 1 || status.WithoutGate != 0 {
			s.t.Fatalf("gate open: %t, Nacos has %+v, and the status is %+v", s.gateOpen(fresh), ours, status)
		}
		must(s.t, s.api.remove(old))
		s.pass(5 * time.Second)
		s.wantCondition(policy, v1alpha1.ConditionProtected, "True/Protected")

		change(s, policy, choosing(v1alpha1.SelfRegistrationRestore))
		s.addSpringPod("restored", "127.0.0.3", func(*nacostest.Instance) {})
		s.crash(func() {})
		s.pass(time.Minute)
		s.wantCondition(policy, v1alpha1.ConditionReady, "True/PolicyActive")
		if writes := s.nacos.Requests(nacos.OpRegister, nacos.OpDeregister); len(writes) != 1 || !s.gateOpen(fresh) {
			s.t.Errorf("gate open: %t after the writes %v; want only the replaced pod's registration", s.gateOpen(fresh), writes)
		}
	})

	for name, elsewhere := range map[string]func(*nacostest.Instance){
		"namespace": func(i *nacostest.Instance) { i.Service.Namespace = "other" },
		"group":     func(i *nacostest.Instance) { i.Service.Group = "OTHER" },
		"service":   func(i *nacostest.Instance) { i.Service.Name = "other" },
		"cluster":   func(i *nacostest.Instance) { i.Service.Cluster = "OTHER" },
		"port":      func(i *nacostest.Instance) { i.Port++ },
	} {
		tell(t, "the app is in another "+name, func(s *story) {
			old := s.addSpringPod("old", "127.0.0.1", elsewhere)
			s.pass(time.Second)
			policy := s.addPolicy("shop", modelService.Name, choosing(v1alpha1.SelfRegistrationReplace))
			s.pass(time.Second)
			s.wantCondition(policy, v1alpha1.ConditionReady, "False/TargetMismatch", "pod old", "--nacos-url")

			// The strategy Recreate leaves nothing to compare, and a new leader remembers nothing.
			s.crash(func() { must(s.t, s.api.remove(old)) })
			s.pass(time.Minute)
			s.wantCondition(policy, v1alpha1.ConditionTargetVerified, "False/TargetMismatch")

			s.addSpringPod("right", "127.0.0.2", func(*nacostest.Instance) {})
			s.pass(20 * time.Second)
			s.wantCondition(policy, v1alpha1.ConditionReady, "True/PolicyActive")
		})
	}

	for words, edit := range map[string]func(*nacostest.Instance){
		"weight 5":    func(i *nacostest.Instance) { i.Weight = 5 },
		`["version"]`: func(i *nacostest.Instance) { i.Metadata["version"], i.Metadata["IPv6"] = "v2", "[::1]" },
	} {
		tell(t, "the app publishes "+words, func(s *story) {
			s.addSpringPod("old", "127.0.0.1", edit)
			s.pass(time.Second)
			policy := s.addPolicy("shop", modelService.Name, choosing(v1alpha1.SelfRegistrationReplace))
			s.pass(time.Second)
			s.wantCondition(policy, v1alpha1.ConditionProtected, "False/ValuesDiffer", words, "SelfRegistered")
		})
	}

	tell(t, "a new service has nothing to compare", func(s *story) {
		policy := s.addPolicy("shop", modelService.Name, choosing(v1alpha1.SelfRegistrationReplace))
		s.pass(time.Second)
		s.wantCondition(policy, v1alpha1.ConditionTargetVerified, "True/NothingToCompare")
	})

	tell(t, "nothing is replaced for a server that does not exist", func(s *story) {
		policy := s.addPolicy("shop", modelService.Name, choosing(v1alpha1.SelfRegistrationReplace), func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Nacos.Server = "absent" })
		s.pass(time.Second)
		s.wantCondition(policy, v1alpha1.ConditionTargetVerified, "False/ServerNotFound")
	})
}
