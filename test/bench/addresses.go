package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// sharedHostIPs is fewer than the pods of a service, so that several of them share each node port.
const sharedHostIPs = 4

// numberIn returns the number at the end of a service's or a node's name.
func numberIn(name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndex(name, "-")+1:]) // We named it.
	return number
}

// addressOf gives a quarter of the services each kind of address. Those with the pod's IP are persistent.
func addressOf(service string) v1alpha1.AddressSource {
	kinds := []v1alpha1.AddressSource{v1alpha1.AddressPodIP, v1alpha1.AddressHostPort, v1alpha1.AddressNodePort, v1alpha1.AddressLoadBalancer}
	return kinds[numberIn(service)%len(kinds)]
}

func sharesAddresses(service string) bool {
	return addressOf(service) == v1alpha1.AddressNodePort || addressOf(service) == v1alpha1.AddressLoadBalancer
}

func useAddresses(object client.Object) {
	switch typed := object.(type) {
	case *v1alpha1.RegistrationPolicy:
		template := &typed.Spec.Template
		template.Endpoint.Address = addressOf(typed.Name)
		if sharesAddresses(typed.Name) {
			template.Endpoint.Service = typed.Name
		} else if template.Endpoint.Address == v1alpha1.AddressPodIP {
			template.Mode = v1alpha1.ModePersistent
		}
	case *corev1.Pod:
		typed.Spec.Containers[0].Ports[0].HostPort = testenv.Port
	}
}

// startAtAddresses times only pods with an address of their own, since one that shares its address leaves without a request.
func (b *bench) startAtAddresses(ctx context.Context, name string) error {
	if err := rig.Each(ctx, "Services", b.services, 8, b.createBalancer); err != nil {
		return err
	}
	b.addMembers(b.pods)
	if err := rig.Each(ctx, "pods started", b.pods, rig.Workers, func(ctx context.Context, i int) error {
		// The wire knows a pod by its IP, so that stands in for the node's where the pod has the port to itself.
		pod, hostIP := b.members[i], b.members[i].IP
		if sharesAddresses(pod.Service) {
			hostIP = fmt.Sprint("127.2.0.", 1+numberIn(pod.Spec.NodeName)%sharedHostIPs)
		}
		onNode := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"hostIP":%q}}`, hostIP))
		if err := errors.Join(b.fleet.Create(ctx, pod), b.Client.Status().Patch(ctx, pod.Pod, onNode)); err != nil {
			return err
		}
		return b.fleet.Turn(ctx, pod, true)
	}); err != nil {
		return err
	}
	return b.timeDepartures(ctx, name, slices.DeleteFunc(b.sample(latencySamples), func(pod *rig.Pod) bool { return sharesAddresses(pod.Service) }))
}

// createBalancer serves both kinds of shared address, because a load balancer has node ports too.
func (b *bench) createBalancer(ctx context.Context, i int) error {
	name := rig.Service(i).Name
	if !sharesAddresses(name) {
		return nil
	}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: rig.Namespace, Name: name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Port: testenv.Port}}},
	}
	if err := b.Client.Create(ctx, service); err != nil {
		return err
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "127.3.0.1"}}
	return b.Client.Status().Update(ctx, service)
}
