package controllers

import (
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func warmingFor(period time.Duration) func(*v1alpha1.RegistrationPolicy) {
	return func(p *v1alpha1.RegistrationPolicy) {
		p.Spec.Template.Weight, p.Spec.Template.WarmUp = new(100.0), &metav1.Duration{Duration: period}
	}
}

// warm starts one pod, whose weight rises by 10 every 10 s, and stops 5 s into that.
func (s *story) warm(edits ...func(*v1alpha1.RegistrationPolicy)) *corev1.Pod {
	s.addPolicy("shop", modelService.Name, append(edits, warmingFor(90*time.Second))...)
	pod := s.addPods(1)[0]
	s.pass(5 * time.Second)
	return pod
}

func (s *story) wantWeight(want float64) {
	s.t.Helper()
	if listed := s.nacos.Listed(modelService); len(listed) != 1 || listed[0].Weight != want {
		s.t.Fatalf("callers get %+v, want the weight %g", listed, want)
	}
}

func TestAWarmUpRisesWithoutAWriteToKubernetes(t *testing.T) {
	for _, period := range []time.Duration{9 * time.Second, 30 * time.Second, 3 * time.Minute} {
		tell(t, period.String(), func(s *story) {
			s.addPolicy("shop", modelService.Name, warmingFor(period))
			pod := s.addPods(1)[0]
			for !s.gateOpen(pod) {
				s.pass(time.Second / 4)
			}
			stored := s.registrationOf(pod)
			s.run(period+time.Minute, s.served(1, pod))

			var sent []float64
			for _, request := range s.nacos.Requests(nacos.OpRegister) {
				weight, _ := strconv.ParseFloat(request.Query.Get("weight"), 64)
				sent = append(sent, weight)
			}
			if want := []float64{10, 20, 30, 40, 50, 60, 70, 80, 90, 100}; !slices.Equal(sent, want) {
				s.t.Errorf("the weights were %v, want %v", sent, want)
			}
			if now := s.registrationOf(pod); now.ResourceVersion != stored.ResourceVersion || s.reason(now, v1alpha1.ConditionListed) != v1alpha1.ReasonListed {
				s.t.Errorf("the status went from %+v to %+v", stored.Status, now.Status)
			}
		}, nacostest.WithListLag(2*time.Second))
	}
}

func TestAWarmUpBelongsToOneRunOfTheContainers(t *testing.T) {
	for name, test := range map[string]struct {
		event func(*story, *corev1.Pod)
		want  float64
	}{
		"a takeover": {func(s *story, _ *corev1.Pod) { s.crash(func() {}) }, 50},
		"a recovery": {func(s *story, _ *corev1.Pod) { s.nacos.Restart() }, 50},
		"a failed probe": {func(s *story, pod *corev1.Pod) {
			change(s, pod, unready)
			s.drain()
			change(s, pod, func(pod *corev1.Pod) { report(pod, pod.Status.PodIP, true) })
		}, 50},
		"a restart": {func(s *story, pod *corev1.Pod) {
			change(s, pod, unready)
			s.pass(time.Minute)
			change(s, pod, func(pod *corev1.Pod) { restart(pod); report(pod, pod.Status.PodIP, true) })
		}, 20},
		"a restart that no leader saw": {func(s *story, pod *corev1.Pod) { s.crash(func() { change(s, pod, restart) }) }, 20},
	} {
		tell(t, name, func(s *story) {
			pod := s.warm()
			s.pass(30 * time.Second)
			s.wantWeight(40)
			test.event(s, pod)
			s.pass(12 * time.Second)
			s.wantWeight(test.want)
			s.pass(90 * time.Second)
			s.wantWeight(100)
		})
	}
	for _, crashes := range []bool{false, true} {
		tell(t, "and one that is added later leaves a warm pod alone", func(s *story) {
			policy := s.addPolicy("shop", modelService.Name, warmingFor(0))
			s.addPods(1)
			if s.pass(2 * time.Minute); crashes {
				s.crash(func() {})
			}
			change(s, policy, warmingFor(time.Minute))
			s.pass(time.Minute)
			s.wantRequests(nacos.OpRegister, 1)
		})
	}
}

func restart(pod *corev1.Pod) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
}

func TestANewLeaderAndAWarmUpThatIsOver(t *testing.T) {
	persistent := func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Mode = v1alpha1.ModePersistent }
	for name, lists := range map[string]bool{"by a list": true, "where lists are refused": false} {
		tell(t, "finishes one that ended with no leader, "+name, func(s *story) {
			pod := s.warm(persistent)
			if !lists {
				s.nacos.Inject(nacostest.On(nacos.OpList), nacostest.Fail(http.StatusForbidden))
			}
			s.crash(func() { time.Sleep(10 * time.Minute) })
			s.run(time.Minute, func() {
				if s.reason(s.registrationOf(pod), v1alpha1.ConditionListed) == v1alpha1.ReasonEdited {
					s.t.Fatal("a step was taken for an operator's edit")
				}
			})
			s.wantWeight(100)
			s.wantRequests(nacos.OpRegister, 2)
		})
	}
	tell(t, "sends nothing for one that was finished", func(s *story) {
		s.warm()
		s.pass(2 * time.Minute)
		s.crash(func() {})
		s.pass(time.Minute)
		s.wantRequests(nacos.OpRegister, 10)
	})
}

func TestFaultsDuringAWarmUp(t *testing.T) {
	tell(t, "a refused step is not sent again, and the next one is", func(s *story) {
		pod := s.warm(func(p *v1alpha1.RegistrationPolicy) { p.Spec.Recovery = v1alpha1.RecoveryManual })
		s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.Fail(http.StatusInternalServerError).Times(1))
		s.run(10*time.Second, s.served(1, pod))
		s.wantWeight(10)
		s.wantRequests(nacos.OpRegister, 2)
		s.run(10*time.Second, s.served(1, pod))
		s.wantWeight(30)
	})
	tell(t, "an operator's edit is still reported", func(s *story) {
		pod := s.warm()
		s.nacos.Edit(modelService, pod.Status.PodIP, testenv.Port, func(i *nacostest.Instance) { i.Weight = 7 })
		if s.pass(30 * time.Second); s.reason(s.registrationOf(pod), v1alpha1.ConditionListed) != v1alpha1.ReasonEdited {
			s.t.Errorf("the status is %+v", s.registrationOf(pod).Status)
		}
	})
}
