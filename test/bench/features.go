package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

const (
	entriesPerPod = 20
	warmUpPeriod  = 10 * time.Second
)

// features measures, on the simulator, one fleet for each group of features. Memory under Replace is the others' floor.
func (o options) features(ctx context.Context, report *rig.Report) error {
	var underReplace float64
	for _, feature := range []struct {
		name, folder string
		edit         func(client.Object)
		measure      func(*bench, context.Context, string) error
	}{
		{"Replace", "replace", useReplace, (*bench).startLeased},
		{"Annotation, warm-up, members and routes", "others", useOthers, (*bench).startLeased},
		{"Persistent, HostPort, NodePort and LoadBalancer", "addresses", useAddresses, (*bench).startAtAddresses},
		{"Supervise, 20 instances a pod", "supervise", useSupervise, (*bench).startSupervised},
	} {
		each := o
		each.simulate, each.results = true, filepath.Join(o.results, feature.folder)
		measure := func(b *bench, ctx context.Context) (err error) {
			if b.leader, err = b.StartReplica(ctx); err != nil {
				return err
			}
			if err := feature.measure(b, ctx, feature.name); err != nil {
				return err
			}
			b.profileAside(ctx, "idle")
			calm, err := b.atRest(ctx, b.window/2)
			memory := rig.Plain(feature.name+": resident memory", calm.Resident/rig.MiB, "MiB")
			if underReplace == 0 {
				underReplace = memory.Value
			} else {
				memory = memory.Within(1.5, underReplace)
			}
			heap, heapErr := b.leader.LiveHeap(ctx, "idle")
			b.report.Add(memory,
				rig.Plain(feature.name+": live heap", heap/rig.MiB, "MiB"),
				rig.Plain(feature.name+": CPU when idle", millicores(calm.CPU, b.window/2), "millicores"))
			return errors.Join(err, heapErr)
		}
		if err := each.withFleet(ctx, report, rig.Layout{Edit: &feature.edit}, func(b *bench, ctx context.Context) {
			b.attempt(ctx, section{feature.name, measure})
		}); err != nil {
			return err
		}
	}
	return nil
}

func useReplace(object client.Object) {
	switch typed := object.(type) {
	case *v1alpha1.RegistrationPolicy:
		typed.Spec.SelfRegistration = v1alpha1.SelfRegistrationReplace
	case *corev1.Pod:
		typed.Annotations[v1alpha1.SelfRegistrationAnnotation] = v1alpha1.SelfRegistrationReplaced
	}
}

func useOthers(object client.Object) {
	switch typed := object.(type) {
	case *v1alpha1.NacosServer:
		typed.Spec.URL += "," + strings.Replace(typed.Spec.URL, "127.0.0.1", "localhost", 1)
		typed.Spec.Access = []v1alpha1.AccessRule{{Addresses: []string{"127.0.0.0/8"}}}
		typed.Spec.Routes = &v1alpha1.RouteSharing{Peers: []string{"peer"}}
	case *v1alpha1.RegistrationPolicy:
		typed.Spec.Template.Endpoint.Address, typed.Spec.Template.WarmUp = v1alpha1.AddressFromAnnotation, &metav1.Duration{Duration: warmUpPeriod}
		typed.Spec.Routes = v1alpha1.Routes{{Backends: []v1alpha1.RouteBackend{{Service: typed.Name}}}}
	case *corev1.Pod:
		typed.Annotations[v1alpha1.AddressAnnotation] = typed.Status.PodIP
	}
}

func useSupervise(object client.Object) {
	if policy, ok := object.(*v1alpha1.RegistrationPolicy); ok {
		policy.Spec.SelfRegistration = v1alpha1.SelfRegistrationSupervise
	}
}

func (b *bench) startLeased(ctx context.Context, name string) error {
	if err := b.grow(ctx, b.pods); err != nil {
		return err
	}
	return b.timeDepartures(ctx, name, b.sample(latencySamples/2))
}

func (b *bench) timeDepartures(ctx context.Context, name string, pods []*rig.Pod) error {
	if err := errors.Join(b.Writes.Settle(ctx), rig.Sleep(ctx, time.Until(b.complete.Add(warmUpPeriod)))); err != nil {
		return err
	}
	d, err := b.turnEach(ctx, pods, false)
	b.report.Add(rig.Plain(name+": unready write to deregistration, median", percentile(d.toNacos, 50), "ms").Within(1.1, percentile(d.toWatcher, 50)))
	return err
}

// entriesOf returns the services of a pod: its application's, and one for each of its interfaces.
func entriesOf(pod *rig.Pod) []string {
	services := []string{pod.Service}
	for i := 1; i < entriesPerPod; i++ {
		services = append(services, fmt.Sprintf("providers:com.example.%s.Interface%d::", pod.Service, i))
	}
	return services
}

func (b *bench) startSupervised(ctx context.Context, name string) error {
	for _, pod := range b.addMembers(b.pods) {
		if err := b.nacos.(*simulator).selfRegister(pod, entriesOf(pod)); err != nil {
			return err
		}
	}
	if err := rig.Each(ctx, "pods started", b.pods, 2*rig.Workers, func(ctx context.Context, i int) error { return b.fleet.Start(ctx, b.members[i]) }); err != nil {
		return err
	}
	bare, err := nacos.NewClient(nacos.Config{URL: b.nacos.url(), API: nacos.APIV1})
	if err := errors.Join(err, b.Writes.Settle(ctx)); err != nil {
		return err
	}
	defer bare.Close()
	var ours, floor []time.Duration
	for _, pod := range b.sample(latencySamples / 4) {
		took, err := b.hide(ctx, pod)
		began := time.Now()
		for _, entry := range entriesOf(pod) {
			at := nacos.Address{Service: rig.Service(0), IP: floorIP, Port: testenv.Port}
			at.Service.Name = entry
			err = errors.Join(err, bare.SetMark(ctx, at, nacos.Mark{Offline: true, Weight: 1}))
		}
		if ours, floor = append(ours, took), append(floor, time.Since(began)); err != nil {
			return err
		}
	}
	b.report.Add(rig.Plain(name+": watch event to the last hidden instance, median", percentile(ours, 50), "ms").Within(2, percentile(floor, 50)))
	return nil
}

// hide turns a pod unready, and returns the time from the bare watcher's event to the last of its marks.
func (b *bench) hide(ctx context.Context, pod *rig.Pod) (time.Duration, error) {
	before := b.wire.instance(pod).marks
	if err := errors.Join(b.fleet.Turn(ctx, pod, false), rig.Sleep(ctx, latencyGap)); err != nil {
		return 0, err
	}
	err := testenv.Await(ctx, func() error {
		if marks := b.wire.instance(pod).marks - before; marks < entriesPerPod {
			return fmt.Errorf("only %d instances of pod %s were hidden", marks, pod.Name)
		}
		return nil
	})
	return b.wire.instance(pod).marked.Sub(b.fleet.Seen(pod).ReadyAt), err
}
