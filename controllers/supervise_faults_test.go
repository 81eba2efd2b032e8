package controllers

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestSuperviseThroughFaultsOfNacos(t *testing.T) {
	for name, fault := range map[string]func(*story){
		"a restart":               func(s *story) { s.nacos.Restart() },
		"a restart on empty data": func(s *story) { s.nacos.RestartEmpty() },
		"a lost mark": func(s *story) {
			for at := range s.nacos.Marks() {
				s.nacos.LoseMark(at)
			}
		},
		"an outage": func(s *story) {
			s.nacos.Stop()
			s.pass(2 * time.Minute)
			s.nacos.RestartEmpty()
		},
	} {
		tell(t, name, func(s *story) {
			_, ready := s.supervisedPod()
			s.addPod("shop", "b", secondIP, starting)
			startApp(s.nacos, secondIP, dubbo...)
			s.pass(10 * time.Minute)
			fault(s)
			startApp(s.nacos, firstIP, dubbo...)
			startApp(s.nacos, secondIP, dubbo...)
			s.pass(time.Second)
			s.run(11*time.Second, func() {
				s.wantGate(ready, true)
				s.wantVisible(firstIP, dubbo, 1, 1, 1)
			})
			s.stayVisible(time.Minute, secondIP, dubbo)
			s.wantSupervised(ready, v1alpha1.ConditionListed, v1alpha1.ReasonListed)
		}, laggingLists)
	}

	tell(t, "a restart stops the timer of a mark, which is started again", func(s *story) {
		_, pod := s.supervisedPod()
		stopApp(s.nacos, firstIP, dubbo...)
		s.end(pod)
		s.pass(30 * time.Second)
		s.nacos.Stop()
		s.pass(10 * time.Second)
		s.nacos.Restart()
		s.wantNoMarks()
	})

	tell(t, "a mark is repeated although the catalog shows it", func(s *story) {
		_, pod := s.supervisedPod()
		s.setReady(pod, false)
		s.pass(time.Second)
		s.nacos.ClearRequests()
		s.pass(30 * time.Second)
		if sent := len(s.nacos.Requests(nacos.OpMark)); sent != 3*len(dubbo) {
			s.t.Errorf("%d marks were sent in 30 s, want three for each entry", sent)
		}
	})

	tell(t, "a probe that fails during an outage closes no gate", func(s *story) {
		_, pod := s.supervisedPod()
		s.nacos.Stop()
		s.setReady(pod, false)
		s.run(30*time.Second, func() { s.wantGate(pod, true) })
		s.wantSupervised(pod, v1alpha1.ConditionSupervised, v1alpha1.ReasonServerUnreachable)
		s.setReady(pod, true)
		s.run(30*time.Second, func() { s.wantGate(pod, true) })
		s.nacos.Start()
		s.stayVisible(30*time.Second, firstIP, dubbo, 1, 1, 1)
		s.wantSupervised(pod, v1alpha1.ConditionSupervised, v1alpha1.ReasonSupervised)
	})

	tell(t, "a mark whose reply is lost is undone", func(s *story) {
		_, pod := s.supervisedPod()
		s.nacos.Inject(nacostest.On(nacos.OpMark), nacostest.LoseReply().Times(len(dubbo)))
		s.setReady(pod, false)
		s.drain()
		s.setReady(pod, true)
		s.pass(3 * time.Second)
		s.wantVisible(firstIP, dubbo, 1, 1, 1)
	})
}

// TestTheNextLeaderFinishesOrUndoes crashes after each write of a pod's whole life.
func TestTheNextLeaderFinishesOrUndoes(t *testing.T) {
	for writes, crashed := int32(1), true; crashed; writes++ {
		crashed = false
		tell(t, fmt.Sprint("after write ", writes), func(s *story) {
			pass := func(d time.Duration) {
				s.run(d, func() {
					if s.crashed.Load() {
						crashed = true
						s.crash(func() {})
					}
				})
			}
			s.writesLeft.Store(writes)
			s.addPolicy("shop", "orders", supervising)
			pod := s.addPod("shop", "a", firstIP, starting)
			pass(3 * time.Second)
			startApp(s.nacos, firstIP, dubbo[:2]...)
			for _, ready := range []bool{false, true, false} {
				s.setReady(pod, ready)
				pass(5 * time.Second)
				s.wantGate(pod, ready)
				if got := visible(s.nacos, firstIP, dubbo...); len(got) != map[bool]int{true: 2}[ready] {
					s.t.Fatalf("the pod is ready: %t, and callers get %v", ready, got)
				}
			}
			stopApp(s.nacos, firstIP, dubbo...)
			must(s.t, s.api.remove(pod))
			pass(3 * time.Minute)
			s.wantNoMarks()
			if left := s.api.all("SupervisedInstance"); len(left) > 0 {
				s.t.Errorf("%v is left", left)
			}
		}, laggingLists)
	}
}

func TestAFailingCatalogIsNotReadForEachPod(t *testing.T) {
	tell(t, "", func(s *story) {
		isRead := func(r nacostest.Request) bool { return strings.Contains(r.Path, "catalog") }
		s.nacos.Inject(isRead, nacostest.Fail(500))
		s.addPolicy("shop", "orders", supervising)
		s.addPods(30)
		s.pass(10 * time.Second)
		s.nacos.ClearRequests()
		s.pass(30 * time.Second)
		if reads := len(slices.DeleteFunc(s.nacos.Requests(), func(r nacostest.Request) bool { return !isRead(r) })); reads == 0 || reads > 30 {
			s.t.Errorf("the catalog was read %d times in 30 s", reads)
		}
	})
}
