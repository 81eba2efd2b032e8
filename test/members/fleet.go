package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// The first keptServices have KeepServing and Automatic. As many again are strict.
const keptServices, podsPerService = 10, 20

func isKept(service string) bool { return service < rig.Service(keptServices).Name }

type fleet struct {
	*rig.Fleet
	cluster *rig.Rig
}

func startFleet(ctx context.Context, cluster *rig.Rig, url string) (*fleet, error) {
	pods, err := cluster.NewFleet(ctx, rig.Layout{
		NacosURL: url, Pods: 2 * keptServices * podsPerService, Services: 2 * keptServices,
		Recovery: v1alpha1.RecoveryAutomatic, OnLeaseLoss: v1alpha1.KeepServing,
	})
	if err != nil {
		return nil, err
	}
	strict := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"recovery": "Manual", "template": {"onLeaseLoss": "MarkUnready"}}}`))
	for i := keptServices; i < pods.Services; i++ {
		if err := cluster.Client.Patch(ctx, testenv.NewPolicy(rig.Namespace, "", rig.Service(i).Name, ""), strict); err != nil {
			return nil, err
		}
	}
	if _, err := cluster.StartReplica(ctx); err != nil {
		return nil, err
	}
	log.Printf("Starting %d pods", pods.Pods)
	return &fleet{pods, cluster}, rig.Each(ctx, "pods", pods.Pods, 8, func(ctx context.Context, i int) error {
		pod := pods.NewPod(i)
		if err := pods.Create(ctx, pod); err != nil {
			return err
		}
		return pods.Report(ctx, pod, true)
	})
}

// census is how the fleet stands.
type census struct {
	// versions are those of the KeepServing pods, to which nothing but their gates is written.
	versions             map[string]string
	recoveries, unleased int
	closed               int
	// ended are the strict registrations that are Terminated.
	ended []*v1alpha1.InstanceRegistration
}

func (f *fleet) census(ctx context.Context) (census, error) {
	c := census{versions: map[string]string{}}
	var pods corev1.PodList
	var registrations v1alpha1.InstanceRegistrationList
	if err := errors.Join(f.cluster.Client.List(ctx, &pods), f.cluster.Client.List(ctx, &registrations)); err != nil {
		return c, err
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; isKept(pod.Labels["app"]) {
			c.versions[pod.Name] = pod.ResourceVersion
		}
		if testenv.Gate(&pods.Items[i]).Status != corev1.ConditionTrue {
			c.closed++
		}
	}
	for i := range registrations.Items {
		switch r := &registrations.Items[i]; {
		case isKept(r.Spec.Nacos.Service):
			if c.recoveries += int(r.Status.Recoveries); r.Status.Phase != v1alpha1.PhaseRegistered {
				c.unleased++
			}
		case r.Status.Phase == v1alpha1.PhaseTerminated:
			c.ended = append(c.ended, r)
		}
	}
	return c, nil
}

func (c census) gatesMovedSince(before census) (moved int) {
	for name, version := range c.versions {
		if before.versions[name] != version {
			moved++
		}
	}
	return moved
}

// restore recovers the strict leases that have ended, and returns the census in which every gate is open.
func (f *fleet) restore(ctx context.Context) (c census, err error) {
	for range 5 {
		if err := f.cluster.Writes.Settle(ctx); err != nil {
			return c, err
		}
		if c, err = f.census(ctx); err != nil || c.closed+c.unleased == 0 {
			return c, err
		}
		for _, r := range c.ended {
			raise := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"lifecycle": %d}}`, r.Spec.Lifecycle+1))
			if err := f.cluster.Client.Patch(ctx, r, raise); err != nil {
				return c, err
			}
		}
	}
	return c, fmt.Errorf("%d gates stay closed, and %d KeepServing pods have no lease", c.closed, c.unleased)
}
