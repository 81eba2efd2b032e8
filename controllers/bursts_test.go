package controllers

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// After the first pods, which pass for a rollout, perStep pods in each of a second's four steps are just a burst.
const firstPods, perStep = 50, 15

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
	for i, end := len(f.pods), max(len(f.pods), firstPods)+perStep; i < end; i++ {
		f.pods = append(f.pods, f.addPod("shop", fmt.Sprint("pod-", i), fmt.Sprintf("127.1.%d.%d", i>>8, i&255), injected, labelled("flood")))
	}
}

func selecting(part string) func(*v1alpha1.RegistrationPolicy) {
	return func(p *v1alpha1.RegistrationPolicy) { p.Spec.Selector.MatchLabels = map[string]string{"part": part} }
}

func labelled(part string) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Labels["part"] = part } }

func TestABurstIsRegisteredBeforeItIsStored(t *testing.T) {
	const held = firstPods + perStep
	for name, test := range map[string]struct{ lasts, firstGate time.Duration }{
		"until it ends":    {lasts: 3 * time.Second, firstGate: 3 * time.Second},
		"but not for ever": {lasts: 11 * time.Second, firstGate: 10 * time.Second},
	} {
		tell(t, name, func(s *story) {
			s.addPolicy("quiet", "quiet")
			var neighbour *corev1.Pod
			burst, began := s.newFlood(), time.Now()
			s.run(test.lasts, func() {
				if burst.step(); len(burst.pods) == held+4*perStep {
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
		burst.step()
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

func TestAStatusThatNothingWaitsForFollowsTheBurst(t *testing.T) {
	tell(t, "that a pod keeps serving without its lease", func(s *story) {
		burst := s.newFlood()
		s.addPolicy("shop", modelService.Name, selecting("one"), keepingServing)
		s.addPod("shop", "kept", firstIP, injected, labelled("one"))
		stored := func() bool {
			return slices.ContainsFunc(s.api.all("InstanceRegistration"), func(o client.Object) bool { return o.(*v1alpha1.InstanceRegistration).Status.Kept })
		}
		s.pass(10 * time.Second)
		s.nacos.Inject(func(r nacostest.Request) bool { return r.IP == firstIP }, nacostest.Fail(http.StatusServiceUnavailable))
		if s.run(6*time.Second, burst.step); stored() {
			s.t.Error("the status was written in the burst")
		}
		if s.pass(burstRecheck + time.Second); !stored() {
			s.t.Error("the status was not written after the burst")
		}
	})
}
