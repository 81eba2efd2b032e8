//go:build nacos

package controller_test

import (
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func TestAnUpgradeFromTheReleaseSendsOnlyHeartbeats(t *testing.T) {
	t.Parallel()
	s := newStage(t, shared, func(env *envtest.Environment) {
		env.CRDDirectoryPaths = []string{filepath.Join(release, "config", "crd")}
	})
	old, err := s.cluster.StartManager(t.Context(), testenv.ManagerOptions{Binary: filepath.Join(release, "bin", "manager"), Namespace: home, Log: &s.logs})
	s.Must(err)
	t.Cleanup(old.Kill)
	identity := s.awaitLeader("")

	// The fleet has every phase, and a policy whose selector is past the limits that came later.
	members := s.serve("pod", 1)
	waiting, latched := s.newMember("waiting", "127.0.2.1", v1alpha1.ModePersistent, false), s.serve("latched", 3)[0]
	s.tap.failBeats.Store(&latched.ip)
	s.AwaitPhase(latched.registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
	s.awaitListed(latched, false)
	s.AwaitPhase(waiting.registration, v1alpha1.PhaseWaiting, v1alpha1.ReasonContainersNotReady)
	policy := s.Policy(v1alpha1.RecoveryAutomatic, func(p *v1alpha1.RegistrationPolicy) {
		p.Spec.Selector = metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "In", Values: slices.Repeat([]string{"covered"}, 300)}}}
	})
	cover := func(name, ip string) *member {
		m := &member{pod: s.ServingPod(name, ip, func(p *corev1.Pod) { p.Labels["app"] = "covered" }), ip: ip, service: s.Service()}
		s.AwaitGate(m.pod, corev1.ConditionTrue)
		s.awaitListed(m, true)
		return m
	}
	members = append(members, cover("covered", "127.0.4.1"))
	check := s.undisturbed(members...)

	output, err := s.cluster.Kubectl(t.Context(), "", "apply", "--server-side", "--force-conflicts", "--filename", "config/crd")
	if err != nil {
		t.Fatal(output)
	}
	s.startManager()
	s.Must(old.Stop())
	s.awaitLeader(identity)
	s.awaitBeats(6, members...)
	check()
	s.wantWrites(waiting, 0, 0)
	s.wantWrites(latched, 1, 1)
	s.AwaitPhase(latched.registration, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)

	cover("new", "127.0.4.2")
	s.Patch(policy, `{"spec":{"drain":"1s"}}`)
	s.AwaitCondition(policy, &policy.Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonPolicyActive)
}
