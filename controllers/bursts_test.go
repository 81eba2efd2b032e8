package controllers

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// perStep pods in each of a second's four steps are a burst.
const perStep = 25

// flood adds ready pods to a service of its own in the namespace shop.
type flood struct {
	*story
	pods []*corev1.Pod
}

func (s *story) newFlood() *flood {
	s.addPolicy("shop", "flood", selecting("flood"))
	return &flood{story: s}
}

func (f *flood) step() {
	for range perStep {
		i := len(f.pods)
		f.pods = append(f.pods, f.addPod("shop", fmt.Sprint("pod-", i), fmt.Sprintf("127.1.%d.%d", i>>8, i&255), injected, labelled("flood")))
	}
}

func selecting(part string) func(*v1alpha1.RegistrationPolicy) {
	return func(p *v1alpha1.RegistrationPolicy) { p.Spec.Selector.MatchLabels = map[string]string{"part": part} }
}

func labelled(part string) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Labels["part"] = part } }

func TestABurstIsRegisteredBeforeItIsStored(t *testing.T) {
	// The pods before this one were through before the burst could be told from a rollout.
	const held = 4 * perStep
	for name, test := range map[string]struct{ lasts, firstGate time.Duration }{
		"until it ends":    {lasts: 3 * time.Second, firstGate: 3 * time.Second},
		"but not for ever": {lasts: 13 * time.Second, firstGate: 11 * time.Second},
	} {
		tell(t, name, func(s *story) {
			s.addPolicy("quiet", "quiet")
			var neighbour *corev1.Pod
			burst, began := s.newFlood(), time.Now()
			s.run(test.lasts, func() {
				if burst.step(); len(burst.pods) == 6*perStep {
					neighbour = s.addPod("quiet", "quiet", firstIP)
				}
				if len(burst.pods) > held && s.gateOpen(burst.pods[held]) && time.Since(began) < test.firstGate {
					s.t.Fatalf("a gate opened after %s", time.Since(began))
				}
			})
			listed, early := len(s.nacos.AllInstances()), s.gateOpen(burst.pods[held])
			if listed != len(burst.pods)+1 || !s.gateOpen(neighbour) || early != (test.firstGate < test.lasts) {
				s.t.Errorf("%d of %d are listed; gates open: the neighbour's %t, an early pod's %t", listed, len(burst.pods)+1, s.gateOpen(neighbour), early)
			}
			if s.pass(time.Second); !s.gateOpen(burst.pods[len(burst.pods)-1]) {
				s.t.Error("the last gate is closed a second after the burst")
			}
		})
	}
}

func TestABurstIsNoReasonToOpenAGateUnchecked(t *testing.T) {
	tell(t, "lists failed just before it", func(s *story) {
		burst := s.newFlood()
		s.addPolicy("shop", modelService.Name, selecting("one"), func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Mode = v1alpha1.ModePersistent })
		s.pass(3 * time.Second)
		s.nacos.OnRequest(func(nacostest.Request) { s.nacos.SetProbeResult(modelService, firstIP, testenv.Port, false) })
		pod := s.addPod("shop", "unhealthy", firstIP, injected, labelled("one"))
		s.pass(750 * time.Millisecond)
		heal := s.nacos.Inject(nacostest.On(nacos.OpList), nacostest.Fail(http.StatusServiceUnavailable))
		s.pass(500 * time.Millisecond)
		for range 3 {
			burst.step()
		}
		s.drain()
		heal()
		if s.run(7*time.Second, burst.step); s.gateOpen(pod) {
			s.t.Errorf("the gate is open, but callers get %+v", s.nacos.Listed(modelService))
		}
	})
}

func TestAPodThatReturnsDoesNotWaitForABurst(t *testing.T) {
	tell(t, "after a failed probe", func(s *story) {
		burst := s.newFlood()
		s.addPolicy("shop", "orders", selecting("one"))
		pod := s.addPod("shop", "returning", firstIP, injected, labelled("one"))
		s.pass(10 * time.Second)
		s.setReady(pod, false)
		if s.run(2*time.Second, burst.step); s.gateOpen(pod) {
			s.t.Fatal("the gate did not close")
		}
		s.setReady(pod, true)
		if s.run(time.Second, burst.step); !s.gateOpen(pod) {
			s.t.Error("the gate is closed a second after the pod is ready")
		}
	})
}
