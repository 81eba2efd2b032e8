package controllers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// In these tests the namespace noisy misbehaves, while a new pod in the namespace quiet is measured.

// writeTime makes the API server a small one, which takes 200 writes a second.
const writeTime = 5 * time.Millisecond

// until runs the controller against that API server, for at most a minute, and returns how long it took.
func (s *story) until(done func() bool) time.Duration {
	s.slowAPI.Store(true)
	began := time.Now()
	for ; !done() && time.Since(began) < time.Minute; time.Sleep(writeTime) {
		s.drain()
		s.step("write")
	}
	return time.Since(began)
}

func (s *story) addNoisyRegistrations(count int, edit func(int, *v1alpha1.InstanceRegistration)) (all []*v1alpha1.InstanceRegistration) {
	pod := s.addPod("noisy", "many", "127.0.2.1")
	for i := range count {
		all = append(all, s.addRegistration(pod, func(r *v1alpha1.InstanceRegistration) {
			r.Name, r.Spec.Nacos.Service = fmt.Sprint("noisy-", i), fmt.Sprint("noisy-", i)
			edit(i, r)
		}))
	}
	return all
}

// addRefusedServices adds persistent services whose lines in the ledger are as long as they can be.
func (s *story) addRefusedServices(count int) []*v1alpha1.InstanceRegistration {
	s.nacos.Inject(func(r nacostest.Request) bool { return r.Service.Namespace == "forbidden" }, nacostest.Reply(http.StatusForbidden, "authorization failed"))
	return s.addNoisyRegistrations(count, func(_ int, r *v1alpha1.InstanceRegistration) {
		r.Spec.Mode, r.Spec.Nacos.Namespace = v1alpha1.ModePersistent, "forbidden"
		r.Spec.Nacos.Service += strings.Repeat("&", 500)
	})
}

func TestOneNamespaceDelaysNoOther(t *testing.T) {
	for name, misbehave := range map[string]func(*story){
		"40 policies over 40 pods": func(s *story) {
			for i := range 40 {
				s.addPolicy("noisy", fmt.Sprint("noisy-", i))
				s.addPod("noisy", fmt.Sprint("noisy-", i), fmt.Sprint("127.0.2.", i+1))
			}
		},
		"a backlog of writes to Kubernetes": func(s *story) {
			s.addNoisyRegistrations(600, func(int, *v1alpha1.InstanceRegistration) {})
		},
		"a backlog of requests to Nacos": func(s *story) {
			s.keeper.Limits.RegistrationsPerSecond = 10
			s.addNoisyRegistrations(200, func(int, *v1alpha1.InstanceRegistration) {})
			s.drain()
		},
		"more services than the ledger holds": func(s *story) {
			s.addRefusedServices(295)
			s.pass(time.Second)
		},
		"a selector with 60,000 invalid values": func(s *story) {
			policy := s.addPolicy("noisy", "noisy")
			change(s, policy, func(p *v1alpha1.RegistrationPolicy) {
				p.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "In", Values: slices.Repeat([]string{"no good"}, 60000)}}
			})
			s.pass(3 * time.Second)
			if ready := latest(s, policy).Status.Conditions[0]; ready.Reason != v1alpha1.ReasonInvalidSelector || len(ready.Message) > 500 {
				s.t.Errorf("the policy says %s, in %d bytes", ready.Reason, len(ready.Message))
			}
		},
	} {
		tell(t, name, func(s *story) {
			change(s, s.addPolicy("quiet", "quiet"), func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Mode = v1alpha1.ModePersistent })
			misbehave(s)
			backlog := time.Now().Add(time.Second)
			s.until(func() bool { return time.Now().After(backlog) })
			pod := s.addPod("quiet", "quiet", podIPs[0])
			took := s.until(func() bool { return s.gateOpen(pod) })
			if s.t.Logf("the quiet namespace's gate took %s", took); took >= 2*time.Second {
				s.t.Error("that is too long")
			}
		})
	}
}

func TestAPodHasALimitOfPolicies(t *testing.T) {
	tell(t, "and the oldest win", func(s *story) {
		var newest *v1alpha1.RegistrationPolicy
		for i := range lifecycle.MaxPoliciesPerPod + 1 {
			newest = s.addPolicy("shop", fmt.Sprint("policy-", 99-i))
			time.Sleep(time.Second)
		}
		s.drain()
		pod := s.addPod("shop", "a", podIPs[0])
		s.pass(5 * time.Second)
		if ready := latest(s, newest).Status.Conditions[0]; len(s.nacos.AllInstances()) != lifecycle.MaxPoliciesPerPod || !s.gateOpen(pod) ||
			ready.Reason != v1alpha1.ReasonPodsRejected || !strings.Contains(ready.Message, "16 other policies") {
			s.t.Errorf("%d entries, gate open: %t; the newest policy says %v", len(s.nacos.AllInstances()), s.gateOpen(pod), ready)
		}
		must(s.t, s.api.remove(s.api.lookUp(newest, "policy-99")))
		if s.pass(5 * time.Second); latest(s, newest).Status.Registered != 1 {
			s.t.Errorf("with room for it, the newest policy has %+v", latest(s, newest).Status)
		}
	})
}

func TestServicesToWhichNothingWasSentLeaveTheLedger(t *testing.T) {
	tell(t, "a pod that never serves adds none", func(s *story) {
		s.addRefusedServices(5)
		change(s, s.api.all("Pod")[0].(*corev1.Pod), unready)
		s.deliver("Pod") // The controller sees both events before any registration.
		s.deliver("Pod")
		if s.pass(10 * time.Second); len(s.ledger.Services()) > 0 {
			s.t.Errorf("the ledger has %d services", len(s.ledger.Services()))
		}
	})
	tell(t, "refused ones go, though no list can show them clean", func(s *story) {
		registrations := s.addRefusedServices(5)
		s.pass(10 * time.Second)
		recorded := len(s.ledger.Services())
		for _, r := range registrations {
			must(s.t, s.api.remove(r))
		}
		if s.run(5*time.Minute, s.review); recorded != 5 || len(s.ledger.Services()) > 0 {
			s.t.Errorf("the ledger had %d services, and has %d", recorded, len(s.ledger.Services()))
		}
	})
}
