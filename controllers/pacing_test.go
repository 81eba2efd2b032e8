package controllers

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestALargeGroupIsPassedOverLessOften(t *testing.T) {
	for name, want := range map[string]struct{ others, listStatus, lists, counts int }{
		"small":                   {others: 20, lists: 20, counts: 30},
		"large":                   {others: 5000, lists: 6, counts: 6},
		"large, and lists fail":   {others: 5000, listStatus: http.StatusInternalServerError, lists: 6, counts: 6},
		"large, and lists denied": {others: 5000, listStatus: http.StatusForbidden, lists: 6, counts: 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGroup(t, want.others)
				if want.listStatus != 0 {
					g.nacos.Inject(nacostest.On(nacos.OpList), nacostest.Fail(want.listStatus))
				}
				g.flap(time.Minute)
				// The phase at which the minute begins, and the turning of the queues, can cost a few passes.
				lists, counts := int(g.lists.Load()), g.passes["policy"]
				if lists > want.lists || lists < want.lists*2/3 || counts > want.counts || counts < want.counts*2/3 {
					t.Errorf("got %d lists and %d counts, want up to %d and %d", lists, counts, want.lists, want.counts)
				}
			})
		})
	}
}

func TestALargePolicyDoesNotWaitLongerForRareEvents(t *testing.T) {
	for name, event := range map[string]func(*group){
		"its server is deleted": func(g *group) { must(g.t, g.api.remove(g.api.all("NacosServer")[0])) },
		"a term begins": func(g *group) {
			g.loseLock()
			must(g.t, g.beginTerm())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGroup(t, 5000)
				g.run(time.Minute, func() {})
				clear(g.passes)
				event(g)
				g.run(countingDelay+time.Second, func() {})
				if g.passes["policy"] == 0 {
					t.Errorf("the status was not looked at within %s", countingDelay)
				}
			})
		})
	}
}

// group is one pod, whose service and policy have many other members.
type group struct {
	*replica
	t     *testing.T
	nacos *nacostest.Server
	pod   *corev1.Pod
	lists atomic.Int32
}

// newGroup returns once the controller has seen the size of the group.
func newGroup(t *testing.T, others int) *group {
	g := &group{t: t, pod: testenv.NewPod("shop", "flapping")}
	api, server := newFakeAPI(), nacostest.New(nacostest.WithoutRequestLog())
	g.nacos = server
	t.Cleanup(server.Close)
	policy := testenv.NewPolicy("shop", "default", modelService.Name, v1alpha1.RecoveryManual)
	policy.Spec.Template.Nacos.Namespace, policy.Spec.Template.Nacos.Group, policy.Spec.Template.Nacos.Cluster = modelService.Namespace, modelService.Group, modelService.Cluster
	policy.Spec.Template.Weight = new(1.0)
	g.pod.Labels = policy.Spec.Selector.MatchLabels
	must(t, api.create(testenv.NewServer("default", server.URL)))
	must(t, api.create(policy))
	must(t, api.create(g.pod))
	var err error
	g.replica, err = startReplica(api, server)
	must(t, err)
	t.Cleanup(g.stop)
	for i := range others {
		other := testenv.NewPod("shop", fmt.Sprint("other-", i))
		other.Labels = g.pod.Labels
		g.policies.MovePod(nil, pods.Reduce(other))
		server.Add(nacostest.Instance{Service: modelService, IP: fmt.Sprintf("127.9.%d.%d", i>>8, i&255), Port: testenv.Port, Weight: 1})
	}
	g.flap(20 * time.Second)

	server.OnRequest(func(request nacostest.Request) {
		if request.Op == nacos.OpList && request.Service.Name == modelService.Name {
			g.lists.Add(1)
		}
	})
	clear(g.passes)
	return g
}

// run takes a step four times a second, and lets the controller answer each.
func (g *group) run(d time.Duration, step func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second / 4) {
		step()
		g.drain()
	}
}

func (g *group) flap(d time.Duration) {
	g.run(d, func() {
		latest := g.api.lookUp(g.pod, g.pod.Name).DeepCopyObject().(*corev1.Pod)
		report(latest, podIPs[0], !containersReady(latest))
		must(g.t, g.api.update(latest))
	})
}
