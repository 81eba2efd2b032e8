package controllers

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestALargeGroupIsPassedOverLessOften(t *testing.T) {
	for _, want := range []struct{ others, lists, counts int }{
		{others: 20, lists: 20, counts: 30},
		{others: 5000, lists: 6, counts: 6},
	} {
		t.Run(fmt.Sprint(want.others), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lists, counts := passesInAMinuteOfFlapping(t, want.others)
				// The phase at which the minute begins, and the turning of the queues, can cost a few passes.
				if lists > want.lists || lists < want.lists*2/3 || counts > want.counts || counts < want.counts*2/3 {
					t.Errorf("got %d lists and %d counts, want up to %d and %d", lists, counts, want.lists, want.counts)
				}
			})
		})
	}
}

// passesInAMinuteOfFlapping flaps one pod, whose service and policy have so many other members.
func passesInAMinuteOfFlapping(t *testing.T, others int) (lists, counts int) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	api, server := newFakeAPI(), nacostest.New(nacostest.WithoutRequestLog())
	defer server.Close()
	policy := testenv.NewPolicy("shop", "default", modelService.Name, v1alpha1.RecoveryManual)
	policy.Spec.Template.Nacos.Namespace, policy.Spec.Template.Nacos.Group, policy.Spec.Template.Nacos.Cluster = modelService.Namespace, modelService.Group, modelService.Cluster
	policy.Spec.Template.Weight = new(1.0)
	pod := testenv.NewPod("shop", "flapping")
	pod.Labels = policy.Spec.Selector.MatchLabels
	check(api.create(testenv.NewServer("default", server.URL)))
	check(api.create(policy))
	check(api.create(pod))
	r, err := startReplica(api, server)
	check(err)
	defer r.stop()
	for i := range others {
		other := testenv.NewPod("shop", fmt.Sprint("other-", i))
		other.Labels = pod.Labels
		r.policies.MovePod(nil, pods.Reduce(other))
		server.Add(nacostest.Instance{Service: modelService, IP: fmt.Sprintf("127.9.%d.%d", i>>8, i&255), Port: testenv.Port, Weight: 1})
	}
	flap := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second / 4) {
			latest := api.lookUp(pod, pod.Name).DeepCopyObject().(*corev1.Pod)
			report(latest, podIPs[0], !containersReady(latest))
			check(api.update(latest))
			r.drain()
		}
	}
	flap(20 * time.Second)

	var listed atomic.Int32
	server.OnRequest(func(request nacostest.Request) {
		if request.Op == nacos.OpList {
			listed.Add(1)
		}
	})
	writer := r.policyStatuses.reconciler
	r.policyStatuses.reconciler = reconcile.TypedFunc[key](func(ctx context.Context, policy key) (reconcile.Result, error) {
		counts++
		return writer.Reconcile(ctx, policy)
	})
	flap(time.Minute)
	return int(listed.Load()), counts
}
