package controllers

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func injected(pod *corev1.Pod) {
	pod.Annotations = map[string]string{v1alpha1.InjectedAnnotation: "true"}
}

// writesOf counts the changes to objects of a kind, whoever makes them, while time passes.
func (s *story) writesOf(kind string, d time.Duration) (count int) {
	versions := map[string]string{}
	look := func() {
		for _, object := range s.api.all(kind) {
			if was, known := versions[object.GetName()]; known && was != object.GetResourceVersion() {
				count++
			}
			versions[object.GetName()] = object.GetResourceVersion()
		}
	}
	s.run(d, look)
	look()
	return count
}

func TestANewPodsGateIsWrittenOnce(t *testing.T) {
	tell(t, "when all goes well", func(s *story) {
		s.addPolicy("shop", "orders")
		pod := s.addPod("shop", "a", firstIP, starting, injected)
		s.pass(time.Minute)
		s.setReady(pod, true)
		if written := testenv.Gate(latest(s, pod)); written.Status != "" {
			s.t.Errorf("the gate was written: %+v", written)
		}
		if writes := s.writesOf("Pod", 5*time.Second); writes != 1 || !s.gateOpen(pod) || len(s.announced) > 1 {
			s.t.Errorf("the pod was written %d times, and the Events are %v", writes, s.announced)
		}
	}, laggingLists)

	tell(t, "unless something keeps it closed, which an Event then repeats", func(s *story) {
		s.nacos.Stop()
		s.pass(15 * time.Second)
		s.addPolicy("shop", "orders")
		pod := s.addPod("shop", "a", firstIP, injected)
		for _, d := range []time.Duration{time.Minute, 40 * time.Minute} {
			s.announced = nil
			s.pass(d)
			if written := testenv.Gate(latest(s, pod)); written.Status != corev1.ConditionFalse || !slices.Contains(s.announced, "ObjectReference ServerUnreachable") {
				s.t.Errorf("after %s the gate is %+v, and the Events are %v", d, written, s.announced)
			}
		}
	})
}

func TestAGateWithNothingBehindItGetsAnEvent(t *testing.T) {
	tell(t, "but not at once", func(s *story) {
		s.addPod("shop", "a", firstIP)
		for _, want := range []bool{false, true} {
			if s.pass(8 * time.Second); slices.Contains(s.announced, "ObjectReference NotSelected") != want {
				s.t.Errorf("want it announced: %t, got %v", want, s.announced)
			}
		}
	})
}

func TestAnOutageCostsTwoWritesForAPodAndEventsForItsPolicy(t *testing.T) {
	tell(t, "", func(s *story) {
		s.addPolicy("shop", "orders", keepingServing)
		pods := s.addPods(20)
		s.pass(time.Minute)
		s.announced = nil
		s.nacos.Stop()
		writes := s.writesOf("InstanceRegistration", time.Minute)
		s.nacos.RestartEmpty()
		writes += s.writesOf("InstanceRegistration", 2*time.Minute)
		s.served(len(pods), pods...)()
		slices.Sort(s.announced)
		want := []string{"NacosServer Connected", "NacosServer ServerUnreachable", "RegistrationPolicy ServerUnreachable", "RegistrationPolicy Unavailable"}
		if writes != 2*len(pods) || !slices.Equal(s.announced, want) {
			s.t.Errorf("there were %d writes, and the Events %v", writes, s.announced)
		}
	}, laggingLists)
}

func TestAReadinessChangeCostsOneStatusWrite(t *testing.T) {
	tell(t, "each way", func(s *story) {
		s.addPolicy("shop", "orders")
		pod := s.addPods(1)[0]
		s.pass(time.Minute)
		for _, ready := range []bool{false, true} {
			s.setReady(pod, ready)
			if writes := s.writesOf("InstanceRegistration", time.Minute); writes != 1 || s.gateOpen(pod) != ready {
				s.t.Errorf("ready %t: there were %d writes, and the gate is open: %t", ready, writes, s.gateOpen(pod))
			}
		}
	}, laggingLists)
}
