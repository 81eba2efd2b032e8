package controllers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

const (
	firstIP, secondIP = "127.0.1.1", "127.0.1.2"
	ordersAPI         = "providers:shop.Orders::"
	stockAPI          = "providers:shop.Stock::"
	triplePort        = 50051
)

var laggingLists = nacostest.WithListLag(600 * time.Millisecond)

// appEntry is one that an app registers.
type appEntry struct {
	service string
	port    int
}

// dubbo has an application's entry, and an interface under two protocols.
var dubbo = []appEntry{{"orders", testenv.Port}, {ordersAPI, testenv.Port}, {ordersAPI, triplePort}}

func (e appEntry) at(ip string) nacos.Address {
	service := modelService
	service.Name = e.service
	return nacos.Address{Service: service, IP: ip, Port: e.port}
}

func supervising(p *v1alpha1.RegistrationPolicy) {
	p.Spec.SelfRegistration = v1alpha1.SelfRegistrationSupervise
}

func starting(pod *corev1.Pod) { report(pod, pod.Status.PodIP, false) }

func ungated(pod *corev1.Pod) { pod.Spec.ReadinessGates = nil }

func startApp(server *nacostest.Server, ip string, entries ...appEntry) {
	for _, e := range entries {
		server.Add(nacostest.Instance{Service: e.at(ip).Service, IP: ip, Port: e.port, Weight: 1, SDK: true})
	}
}

func stopApp(server *nacostest.Server, ip string, entries ...appEntry) {
	for _, e := range entries {
		server.RemoveSDK(e.at(ip).Service, ip, e.port)
	}
}

// visible returns the weights with which callers get an app's entries.
func visible(server *nacostest.Server, ip string, entries ...appEntry) (weights []float64) {
	for _, e := range entries {
		for _, instance := range server.Listed(e.at(ip).Service) {
			if instance.IP == ip && instance.Port == e.port && instance.Healthy {
				weights = append(weights, instance.Weight)
			}
		}
	}
	return weights
}

func (s *story) wantVisible(ip string, entries []appEntry, weights ...float64) {
	s.t.Helper()
	if got := visible(s.nacos, ip, entries...); !slices.Equal(got, weights) {
		s.t.Fatalf("callers get %s with the weights %v, want %v", ip, got, weights)
	}
}

// stayVisible checks four times a second.
func (s *story) stayVisible(d time.Duration, ip string, entries []appEntry, weights ...float64) {
	s.t.Helper()
	s.run(d, func() { s.t.Helper(); s.wantVisible(ip, entries, weights...) })
}

func (s *story) wantGate(pod *corev1.Pod, open bool) {
	s.t.Helper()
	if s.gateOpen(pod) != open {
		s.t.Fatalf("the gate of %s is open: %t, want %t; its status is %+v", pod.Name, !open, open, s.supervisedStatus(pod))
	}
}

func (s *story) supervisedStatus(pod *corev1.Pod) v1alpha1.SupervisedInstanceStatus {
	for _, object := range s.api.all("SupervisedInstance") {
		if object := object.(*v1alpha1.SupervisedInstance); object.Spec.Pod.UID == pod.UID {
			return object.Status
		}
	}
	return v1alpha1.SupervisedInstanceStatus{}
}

func (s *story) wantSupervised(pod *corev1.Pod, conditionType, reason string, words ...string) {
	s.t.Helper()
	got := meta.FindStatusCondition(s.supervisedStatus(pod).Conditions, conditionType)
	if got == nil || got.Reason != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.Message, word) }) {
		s.t.Fatalf("%s of %s is %+v, want %s with %q", conditionType, pod.Name, got, reason, words)
	}
}

func (s *story) setReady(pod *corev1.Pod, ready bool) {
	change(s, pod, func(pod *corev1.Pod) { report(pod, pod.Status.PodIP, ready) })
}

func (s *story) wantNoMarks() {
	s.t.Helper()
	s.pass(75 * time.Second)
	if marks := s.nacos.Marks(); len(marks) > 0 {
		s.t.Fatalf("marks are left: %v", marks)
	}
}

// supervisedPod starts a policy and one pod, whose entries it has learnt.
func (s *story) supervisedPod(edits ...func(*v1alpha1.RegistrationPolicy)) (*v1alpha1.RegistrationPolicy, *corev1.Pod) {
	policy := s.addPolicy("shop", "orders", append(edits, supervising)...)
	pod := s.addPod("shop", "a", firstIP, starting, func(pod *corev1.Pod) { pod.Finalizers = []string{"kubelet"} })
	s.pass(time.Second)
	startApp(s.nacos, firstIP, dubbo...)
	s.pass(3 * time.Second)
	s.setReady(pod, true)
	s.pass(5 * time.Second)
	s.wantGate(pod, true)
	return policy, pod
}

// end is the last of a pod's deletion.
func (s *story) end(pod *corev1.Pod) {
	must(s.t, s.api.remove(pod))
	change(s, pod, func(pod *corev1.Pod) { pod.Finalizers = nil })
}

func TestSuperviseHoldsAPodBackUntilItIsReady(t *testing.T) {
	for _, flavour := range []nacostest.Flavour{nacostest.Nacos231, nacostest.Nacos251, nacostest.Nacos303, nacostest.Nacos303V1Off} {
		tell(t, string(flavour), func(s *story) {
			s.logIn("nacos", "secret")
			policy, _ := s.supervisedPod()
			s.wantVisible(firstIP, dubbo, 1, 1, 1)

			next := s.addPod("shop", "b", secondIP, starting)
			s.pass(time.Second)
			startApp(s.nacos, secondIP, dubbo...)
			s.stayVisible(time.Minute, secondIP, dubbo)
			s.wantGate(next, false)
			s.setReady(next, true)
			s.run(2*time.Second, func() {
				if s.gateOpen(next) {
					s.wantVisible(secondIP, dubbo, 1, 1, 1)
				}
			})
			s.wantGate(next, true)
			s.pass(3 * time.Second)
			if status := latest(s, policy).Status; status.Registered != 2 || !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) {
				s.t.Errorf("the policy is %+v", status)
			}
			if made := s.api.all("InstanceRegistration"); len(made) > 0 {
				s.t.Errorf("the policy also made %v", made)
			}
		}, laggingLists, nacostest.WithFlavour(flavour), nacostest.WithUser("nacos", "secret"))
	}
}

func (s *story) logIn(username, password string) {
	must(s.t, s.api.create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "login"},
		Data:       map[string][]byte{v1alpha1.SecretKeyUsername: []byte(username), v1alpha1.SecretKeyPassword: []byte(password)},
	}))
	s.editServer(func(spec *v1alpha1.NacosServerSpec) {
		spec.Auth = &v1alpha1.SecretSource{SecretRef: v1alpha1.SecretReference{Name: "login"}}
	})
}

func (s *story) editServer(edit func(*v1alpha1.NacosServerSpec)) {
	change(s, testenv.NewServer("default", ""), func(server *v1alpha1.NacosServer) { edit(&server.Spec) })
	s.pass(2 * time.Second)
}

func TestSuperviseSaysWhatItLookedFor(t *testing.T) {
	tell(t, "and a corrected policy frees the pod", func(s *story) {
		policy := s.addPolicy("shop", "ordres", supervising)
		pod := s.addPod("shop", "a", firstIP)
		startApp(s.nacos, firstIP, dubbo[0])
		s.pass(10 * time.Second)
		s.wantGate(pod, false)
		s.wantSupervised(pod, v1alpha1.ConditionReady, v1alpha1.ReasonEntryNotFound, `"ordres"`, `"orders"`, firstIP, "8080", "public")
		s.wantCondition(policy, v1alpha1.ConditionReady, "False/PodsBlocked", "ordres")

		change(s, policy, func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Nacos.Service = "orders" })
		s.stayVisible(10*time.Second, firstIP, dubbo[:1], 1)
		s.wantGate(pod, true)
		s.wantNoMarks()
	}, laggingLists)
}

func TestSuperviseHidesEveryEntry(t *testing.T) {
	for name, stop := range map[string]func(*story, *corev1.Pod){
		"a probe fails": func(s *story, pod *corev1.Pod) { s.setReady(pod, false) },
		"deleted":       func(s *story, pod *corev1.Pod) { must(s.t, s.api.remove(pod)) },
		"deleted at once": func(s *story, pod *corev1.Pod) {
			s.end(pod)
		},
		"deleted with its policy": func(s *story, pod *corev1.Pod) {
			must(s.t, s.api.remove(pod))
			must(s.t, s.api.remove(s.api.all("RegistrationPolicy")[0]))
		},
		"suspended": func(s *story, pod *corev1.Pod) {
			change(s, pod, func(pod *corev1.Pod) { pod.Annotations = map[string]string{v1alpha1.SuspendAnnotation: "true"} })
		},
		"its node shuts down": func(s *story, _ *corev1.Pod) {
			change(s, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, func(node *corev1.Node) { node.Status.Conditions = nodeFaults[1] })
		},
	} {
		tell(t, name, func(s *story) {
			must(s.t, s.api.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}))
			_, pod := s.supervisedPod()
			change(s, pod, func(pod *corev1.Pod) { pod.Spec.NodeName = "n1" })
			s.pass(time.Second)
			stop(s, pod)
			s.pass(time.Second)
			s.stayVisible(45*time.Second, firstIP, dubbo)
		}, laggingLists)
	}
}

func TestSuperviseLearnsANewInterface(t *testing.T) {
	tell(t, "and remembers it with no pod left", func(s *story) {
		_, old := s.supervisedPod()
		release := append(slices.Clone(dubbo[:2]), appEntry{stockAPI, testenv.Port})
		first := s.addPod("shop", "b", secondIP, starting)
		s.pass(time.Second)
		startApp(s.nacos, secondIP, release...)
		s.pass(3 * time.Second)
		s.wantVisible(secondIP, release)
		s.setReady(first, true)
		s.pass(5 * time.Second)
		s.wantGate(first, true) // The entry that this release has dropped holds nothing back.

		stopApp(s.nacos, firstIP, dubbo...)
		s.end(old)
		s.pass(5 * time.Second)
		stopApp(s.nacos, secondIP, release...)
		must(s.t, s.api.remove(first))
		s.wantNoMarks()

		s.crash(func() {})
		s.addPod("shop", "c", firstIP, starting)
		s.pass(2 * time.Second)
		if marks := s.nacos.Marks(); len(marks) != len(release) {
			s.t.Errorf("the marks are %v, want those of %v", marks, release)
		}
		startApp(s.nacos, firstIP, release...)
		s.stayVisible(20*time.Second, firstIP, release)
	}, laggingLists)
}

func TestTheNextPodInheritsNothingThatHidesIt(t *testing.T) {
	for _, namespace := range []string{"shop", "unmanaged"} {
		for _, gap := range []time.Duration{0, 2 * time.Second, 10 * time.Second, 70 * time.Second} {
			tell(t, fmt.Sprint(namespace, " after ", gap), func(s *story) {
				_, old := s.supervisedPod(func(p *v1alpha1.RegistrationPolicy) { p.Spec.Template.Weight = new(2.0) })
				s.nacos.SetOffline(modelService, firstIP, testenv.Port, true)
				s.pass(5 * time.Second)
				must(s.t, s.api.remove(old))
				s.pass(45 * time.Second)
				stopApp(s.nacos, firstIP, dubbo...)
				s.end(old)
				s.pass(gap)

				next := s.addPod(namespace, "b", firstIP, starting)
				s.pass(2 * time.Second)
				startApp(s.nacos, firstIP, dubbo...)
				if namespace == "shop" {
					s.stayVisible(10*time.Second, firstIP, dubbo)
					s.setReady(next, true)
				}
				s.pass(time.Second)
				s.run(2*time.Minute, func() {
					if weights := visible(s.nacos, firstIP, dubbo...); len(weights) != len(dubbo) || slices.Contains(weights, 0) {
						s.t.Fatalf("callers get the next pod with the weights %v", weights)
					}
				})
			}, laggingLists)
		}
	}
}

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

func TestEndingSupervisionShowsEveryEntry(t *testing.T) {
	for name, end := range map[string]func(*story, *v1alpha1.RegistrationPolicy){
		"the policy is deleted": func(s *story, policy *v1alpha1.RegistrationPolicy) { must(s.t, s.api.remove(policy)) },
		"the policy and the server are deleted": func(s *story, policy *v1alpha1.RegistrationPolicy) {
			must(s.t, s.api.remove(s.api.all("NacosServer")[0]))
			s.pass(time.Second)
			s.review()
			must(s.t, s.api.remove(policy))
		},
		"access is revoked": func(s *story, _ *v1alpha1.RegistrationPolicy) {
			s.editServer(func(spec *v1alpha1.NacosServerSpec) { spec.Access = []v1alpha1.AccessRule{} })
		},
	} {
		tell(t, name, func(s *story) {
			policy, ready := s.supervisedPod()
			s.addPod("shop", "b", secondIP, starting)
			startApp(s.nacos, secondIP, dubbo...)
			s.pass(5 * time.Second)
			end(s, policy)
			s.stayVisible(time.Second, firstIP, dubbo, 1, 1, 1)
			s.run(10*time.Second, func() {
				s.wantGate(ready, true)
				s.wantVisible(firstIP, dubbo, 1, 1, 1)
				s.wantVisible(secondIP, dubbo, 1, 1, 1)
			})
			s.wantNoMarks()
			s.nacos.ClearRequests()
			s.pass(time.Minute)
			if sent := s.nacos.Requests("", nacos.OpMark); len(sent) > 0 {
				s.t.Errorf("Nacos still gets %s %s", sent[0].Method, sent[0].Path)
			}
		}, laggingLists)
	}

	tell(t, "a finalizer is removed by hand", func(s *story) {
		s.supervisedPod()
		gone := s.addPod("shop", "b", secondIP, starting)
		s.pass(5 * time.Second)
		s.crash(func() {
			must(s.t, s.api.remove(gone))
			object := s.api.all("SupervisedInstance")[1].DeepCopyObject().(*v1alpha1.SupervisedInstance)
			object.Finalizers = nil
			must(s.t, s.api.update(object))
			must(s.t, s.api.remove(object))
		})
		startApp(s.nacos, secondIP, dubbo...)
		s.pass(5 * time.Second)
		s.stayVisible(70*time.Second, secondIP, dubbo, 1, 1, 1)
		if marks := s.nacos.Marks(); len(marks) != len(dubbo) {
			s.t.Errorf("the marks are %v, want only those of the first pod", marks)
		}
	}, laggingLists)

	tell(t, "an outage holds the finalizer, until the namespace is deleted", func(s *story) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Finalizers: []string{"kubernetes"}}}
		must(s.t, s.api.create(namespace))
		_, pod := s.supervisedPod()
		s.nacos.Stop()
		s.end(pod)
		s.pass(10 * time.Minute)
		if len(s.supervisedStatus(pod).Entries) != len(dubbo) {
			s.t.Fatal("the entries were forgotten with their marks")
		}
		must(s.t, s.api.remove(namespace))
		s.pass(time.Second)
		if left := s.api.all("SupervisedInstance"); len(left) > 0 {
			s.t.Errorf("%v blocks the namespace", left)
		}
	})
}

func TestAnOperatorsDecisionStands(t *testing.T) {
	console := func(edit func(*nacostest.Instance)) func(*story) {
		return func(s *story) { s.nacos.Edit(modelService, firstIP, testenv.Port, edit) }
	}
	for name, test := range map[string]struct {
		edit    func(*story)
		reason  string
		weights []float64
	}{
		"offline in the console":  {console(func(i *nacostest.Instance) { i.Offline = true }), v1alpha1.ReasonOffline, []float64{1, 1}},
		"offline by a script":     {console(func(i *nacostest.Instance) { i.Offline, i.Metadata = true, nil }), v1alpha1.ReasonOffline, []float64{1, 1}},
		"a weight in the console": {console(func(i *nacostest.Instance) { i.Weight = 7 }), v1alpha1.ReasonEdited, []float64{7, 1, 1}},
		"a weight by a script":    {console(func(i *nacostest.Instance) { i.Weight, i.Metadata = 0, nil }), v1alpha1.ReasonEdited, []float64{0, 1, 1}},
	} {
		tell(t, name, func(s *story) {
			policy, pod := s.supervisedPod()
			test.edit(s)
			s.stayVisible(10*time.Second, firstIP, dubbo, test.weights...)
			s.wantSupervised(pod, v1alpha1.ConditionListed, test.reason, `"orders"`)
			s.wantGate(pod, true)

			s.setReady(pod, false)
			s.pass(time.Second)
			s.crash(func() {})
			s.stayVisible(30*time.Second, firstIP, dubbo)
			s.setReady(pod, true)
			s.pass(3 * time.Second)
			s.stayVisible(30*time.Second, firstIP, dubbo, test.weights...)
			s.wantGate(pod, true)
			s.wantSupervised(pod, v1alpha1.ConditionListed, test.reason)

			console(func(i *nacostest.Instance) { i.Offline, i.Weight = false, 1 })(s)
			s.stayVisible(10*time.Second, firstIP, dubbo, 1, 1, 1)
			s.wantSupervised(pod, v1alpha1.ConditionListed, v1alpha1.ReasonListed)

			test.edit(s)
			s.pass(5 * time.Second)
			must(s.t, s.api.remove(policy))
			s.stayVisible(2*time.Minute, firstIP, dubbo, test.weights...)
		}, laggingLists)
	}
}

func TestAnEntryOverHTTPIsNeverDeleted(t *testing.T) {
	tell(t, "when the policy goes", func(s *story) {
		policy := s.addPolicy("shop", "orders", supervising)
		pod := s.addPod("shop", "a", firstIP, starting)
		s.pass(time.Second)
		s.nacos.Add(nacostest.Instance{Service: modelService, IP: firstIP, Port: testenv.Port, Weight: 1})
		s.stayVisible(5*time.Second, firstIP, dubbo)
		s.setReady(pod, true)
		s.pass(2 * time.Second)
		must(s.t, s.api.remove(policy))
		s.stayVisible(2*time.Minute, firstIP, dubbo, 1)
		if instance, _ := s.nacos.Instance(modelService, firstIP, testenv.Port); len(instance.Metadata) > 0 {
			s.t.Errorf("the entry has the metadata %v", instance.Metadata)
		}
		s.nacos.Remove(modelService, firstIP, testenv.Port)
		s.wantNoMarks()
	}, laggingLists)
}

func TestRunningPodsAreSupervisedAsTheyAre(t *testing.T) {
	tell(t, "with no gap, and at their weight", func(s *story) {
		pod := s.addPod("shop", "a", firstIP, ungated)
		s.nacos.Add(nacostest.Instance{Service: modelService, IP: firstIP, Port: testenv.Port, Weight: 5, SDK: true})
		startApp(s.nacos, firstIP, dubbo[1:]...)
		s.pass(time.Second)
		policy := s.addPolicy("shop", "orders", supervising, func(p *v1alpha1.RegistrationPolicy) {
			p.Spec.Template.Weight, p.Spec.Template.WarmUp = new(3.0), &metav1.Duration{Duration: time.Minute}
		})
		s.stayVisible(20*time.Second, firstIP, dubbo, 5, 1, 1)
		s.wantSupervised(pod, v1alpha1.ConditionListed, v1alpha1.ReasonListed)
		s.wantCondition(policy, v1alpha1.ConditionProtected, "False/NoReadinessProbe", v1alpha1.ReasonGateMissing)

		s.setReady(pod, false)
		s.pass(time.Second)
		s.wantVisible(firstIP, dubbo)
		s.setReady(pod, true)
		s.pass(time.Second)
		s.stayVisible(10*time.Second, firstIP, dubbo, 5, 1, 1)

		change(s, pod, func(pod *corev1.Pod) { pod.Annotations = map[string]string{v1alpha1.WeightAnnotation: "9"} })
		s.pass(time.Second)
		s.stayVisible(10*time.Second, firstIP, dubbo, 9, 9, 9)
		s.wantSupervised(pod, v1alpha1.ConditionListed, v1alpha1.ReasonListed)
	}, laggingLists)
}

func TestTheFirstRolloutUnderSuperviseGetsAHeadStart(t *testing.T) {
	tell(t, "as long as the pod took to start", func(s *story) {
		s.addPod("shop", "old", firstIP, ungated)
		startApp(s.nacos, firstIP, dubbo...)
		s.addPolicy("shop", "orders", supervising, func(p *v1alpha1.RegistrationPolicy) { p.Spec.Drain = &metav1.Duration{Duration: time.Minute} })
		s.pass(5 * time.Second)
		pod := s.addPod("shop", "new", secondIP, starting)
		s.pass(time.Second)
		startApp(s.nacos, secondIP, dubbo...)
		s.pass(19 * time.Second)
		s.setReady(pod, true)
		s.pass(time.Second)
		s.stayVisible(18*time.Second, secondIP, dubbo, 1, 1, 1)
		s.wantGate(pod, false)
		s.pass(2 * time.Second)
		s.wantGate(pod, true)
	}, laggingLists)
}

func TestSuperviseMarksNothingWhereItCannot(t *testing.T) {
	for name, test := range map[string]struct {
		options       []nacostest.Option
		prepare       func(*story)
		reason, words string
	}{
		"r-nacos":   {[]nacostest.Option{nacostest.WithFlavour(nacostest.RNacos088)}, nil, v1alpha1.ReasonMarksUnsupported, "Nacos 2 or later"},
		"Nacos 1":   {[]nacostest.Option{nacostest.WithFlavour(nacostest.Nacos142)}, nil, v1alpha1.ReasonMarksUnsupported, "Nacos 2 or later"},
		"no rights": {[]nacostest.Option{nacostest.WithGuest("guest", "secret")}, func(s *story) { s.logIn("guest", "secret") }, v1alpha1.ReasonUnauthorized, "public"},
		"Nacos 3 with no login": {
			[]nacostest.Option{nacostest.WithFlavour(nacostest.Nacos303)}, nil, v1alpha1.ReasonUnauthorized, "needs a login",
		},
		"settings that a mark would erase": {
			[]nacostest.Option{nacostest.WithFlavour(nacostest.Nacos231)}, func(s *story) { s.nacos.SetProtectThreshold(modelService, 0.5) },
			v1alpha1.ReasonServiceHasSettings, "protectThreshold",
		},
	} {
		tell(t, name, func(s *story) {
			edited(s, []func(*story){test.prepare})
			policy := s.addPolicy("shop", "orders", supervising)
			s.pass(3 * time.Second)
			s.wantCondition(policy, v1alpha1.ConditionReady, "False/"+test.reason, test.words)

			pod := s.addPod("shop", "a", firstIP, starting)
			startApp(s.nacos, firstIP, dubbo...)
			s.stayVisible(30*time.Second, firstIP, dubbo, 1, 1, 1)
			s.wantSupervised(pod, v1alpha1.ConditionReady, test.reason)
			s.wantGate(pod, true)
			s.nacos.Stop()
			s.pass(time.Minute)
			s.wantSupervised(pod, v1alpha1.ConditionReady, test.reason)
			if sent := s.nacos.Requests(nacos.OpMark, nacos.OpRegister, nacos.OpDeregister); len(sent) > 0 {
				s.t.Errorf("Nacos got %s %s", sent[0].Method, sent[0].Path)
			}
		}, test.options...)
	}

	tell(t, "until the settings are removed", func(s *story) {
		api := dubbo[1].at(firstIP).Service
		s.nacos.SetProtectThreshold(api, 0.5)
		startApp(s.nacos, firstIP, dubbo...)
		s.pass(time.Second)
		policy := s.addPolicy("shop", "orders", supervising)
		s.addPod("shop", "a", firstIP, starting)
		s.stayVisible(10*time.Second, firstIP, dubbo, 1, 1, 1)
		s.wantCondition(policy, v1alpha1.ConditionReady, "False/PodsBlocked", ordersAPI)
		s.nacos.SetProtectThreshold(api, 0)
		s.pass(25 * time.Second)
		s.wantVisible(firstIP, dubbo)
		s.wantCondition(policy, v1alpha1.ConditionReady, "True/PolicyActive")
	}, nacostest.WithFlavour(nacostest.Nacos231))
}

func TestSuperviseTouchesOnlyWhatIsThePods(t *testing.T) {
	wantMarksOnly := func(s *story, entries ...appEntry) {
		s.t.Helper()
		for _, request := range s.nacos.Requests(nacos.OpMark) {
			if !slices.Contains(entries, appEntry{request.Service.Name, request.Port}) {
				s.t.Fatalf("%s was marked at port %d", request.Service.Name, request.Port)
			}
		}
		s.wantVisible(firstIP, entries)
	}
	tell(t, "a hostNetwork pod's declared ports", func(s *story) {
		startApp(s.nacos, firstIP, append(dubbo, appEntry{"orders", 9090}, appEntry{"payroll", 7070})...)
		s.addPolicy("shop", "orders", supervising)
		s.addPod("shop", "a", firstIP, starting, func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })
		s.pass(10 * time.Second)
		wantMarksOnly(s, dubbo[:2]...)
	})

	tell(t, "the entries that the access rules allow", func(s *story) {
		must(s.t, s.api.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"name": "shop"}}}))
		s.editServer(func(spec *v1alpha1.NacosServerSpec) {
			spec.Access = []v1alpha1.AccessRule{{Services: []string{"orders*"}}}
		})
		startApp(s.nacos, firstIP, dubbo...)
		policy := s.addPolicy("shop", "orders", supervising)
		s.addPod("shop", "a", firstIP, starting)
		s.pass(10 * time.Second)
		wantMarksOnly(s, dubbo[0])
		s.wantCondition(policy, v1alpha1.ConditionProtected, "False/NoReadinessProbe", v1alpha1.ReasonEntriesLeftOut)
	})

	tell(t, "nothing is read for a policy that they deny", func(s *story) {
		s.editServer(func(spec *v1alpha1.NacosServerSpec) { spec.Access = []v1alpha1.AccessRule{} })
		s.addPolicy("shop", "orders", supervising)
		pod := s.addPod("shop", "a", firstIP)
		s.pass(time.Minute)
		s.wantSupervised(pod, v1alpha1.ConditionReady, v1alpha1.ReasonAccessDenied)
		if sent := s.nacos.Requests(); slices.ContainsFunc(sent, func(r nacostest.Request) bool { return r.Op != nacos.OpProbe }) {
			s.t.Errorf("Nacos got %v", sent)
		}
	})

	tell(t, "no more entries than the limit", func(s *story) {
		for i := range v1alpha1.MaxSupervisedEntries + 1 {
			startApp(s.nacos, firstIP, appEntry{fmt.Sprint("providers:", i), testenv.Port})
		}
		s.addPolicy("shop", "orders", supervising)
		pod := s.addPod("shop", "a", firstIP, starting)
		s.pass(3 * time.Second)
		s.wantSupervised(pod, v1alpha1.ConditionSupervised, v1alpha1.ReasonEntriesLeftOut, "256")
		if got := len(s.supervisedStatus(pod).Entries); got != v1alpha1.MaxSupervisedEntries {
			s.t.Errorf("%d entries are stored", got)
		}
	})

	tell(t, "one policy for each Nacos namespace", func(s *story) {
		s.supervisedPod()
		second := s.addPolicy("shop", "stock", supervising)
		s.pass(5 * time.Second)
		s.wantCondition(second, v1alpha1.ConditionReady, "False/PodsRejected", "policy orders already supervises")
	})
}

func TestIdleSupervisionWritesNothing(t *testing.T) {
	reads := map[int]int{}
	for _, count := range []int{2, 60} {
		tell(t, fmt.Sprint(count, " pods"), func(s *story) {
			s.addPolicy("shop", "orders", supervising)
			for i := range count {
				ip := fmt.Sprint("127.0.2.", i+1)
				s.addPod("shop", fmt.Sprint("pod", i), ip)
				startApp(s.nacos, ip, dubbo...)
			}
			s.pass(time.Minute)
			s.crash(func() {})
			s.nacos.ClearRequests()
			version := s.api.version
			s.pass(time.Minute)
			passes := s.passes["supervised"]
			s.pass(2 * time.Minute)
			for _, request := range s.nacos.Requests() {
				if request.Method != http.MethodGet && request.Op != nacos.OpProbe {
					s.t.Fatalf("Nacos got %s %s", request.Method, request.Path)
				}
				if strings.Contains(request.Path, "catalog") {
					reads[count]++
				}
			}
			if s.api.version != version || s.passes["supervised"] != passes {
				s.t.Errorf("there were %d writes to Kubernetes, and %d reconciles", s.api.version-version, s.passes["supervised"]-passes)
			}
		}, laggingLists)
	}
	if reads[2] == 0 || reads[60] > reads[2]+2 {
		t.Errorf("the reads of the catalog, by the number of pods, are %v", reads)
	}
}

func TestSuperviseWarmsUp(t *testing.T) {
	tell(t, "with no write to Kubernetes, and across a takeover", func(s *story) {
		_, pod := s.supervisedPod(func(p *v1alpha1.RegistrationPolicy) {
			p.Spec.Template.Weight, p.Spec.Template.WarmUp = new(10.0), &metav1.Duration{Duration: 90 * time.Second}
		})
		s.pass(3 * time.Second)
		version, seen := s.api.version, []float64{}
		watch := func() { seen = slices.Compact(append(seen, visible(s.nacos, firstIP, dubbo[0])...)) }
		s.run(40*time.Second, watch)
		s.crash(func() {})
		s.run(50*time.Second, watch)
		if want := []float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}; !slices.Equal(seen, want) || s.api.version != version {
			s.t.Errorf("the weights were %v, with %d writes to Kubernetes", seen, s.api.version-version)
		}

		for restarts, want := range []float64{10, 1} {
			s.setReady(pod, false)
			change(s, pod, func(pod *corev1.Pod) {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: int32(restarts)}}
			})
			s.pass(20 * time.Second)
			s.setReady(pod, true)
			s.pass(2 * time.Second)
			s.wantVisible(firstIP, dubbo[:1], want)
		}
	}, laggingLists)
}

func TestAPodKeepsItsKindOfCover(t *testing.T) {
	tell(t, "Supervise to Replace", func(s *story) {
		policy, pod := s.supervisedPod()
		change(s, policy, func(p *v1alpha1.RegistrationPolicy) { p.Spec.SelfRegistration = v1alpha1.SelfRegistrationReplace })
		s.stayVisible(10*time.Second, firstIP, dubbo, 1, 1, 1)
		s.wantCondition(policy, v1alpha1.ConditionTargetVerified, "True/TargetSeen")
		s.setReady(pod, false)
		s.pass(time.Second)
		s.wantVisible(firstIP, dubbo)
	})

	tell(t, "Replace to Supervise", func(s *story) {
		s.addPolicy("shop", "orders", supervising)
		pod := s.addPod("shop", "a", firstIP, func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{v1alpha1.SelfRegistrationAnnotation: v1alpha1.SelfRegistrationReplaced}
		})
		s.pass(5 * time.Second)
		s.wantGate(pod, true)
		if instance, _ := s.nacos.Instance(modelService, firstIP, testenv.Port); instance.Metadata[nacos.RegisterSourceKey] != v1alpha1.RegisterSourceSpringCloud {
			s.t.Errorf("a pod that no longer registers itself is listed as %+v", instance)
		}
	})
}
