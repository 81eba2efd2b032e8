package rig

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

const (
	// Namespace holds the fleet.
	Namespace = "fleet"
	// Workers is how many pods are started at once. It keeps the API server busy.
	Workers = 64

	podsPerNode = 50
)

// Layout describes a fleet. Each service has a policy of its own, with the default timings.
type Layout struct {
	NacosURL       string
	Pods, Services int
	Recovery       v1alpha1.Recovery
	OnLeaseLoss    v1alpha1.LeaseLossAction
	// ForEndpoints makes pods that an Endpoints object can hold: Ready, and in [EndpointsRange].
	ForEndpoints bool
	// Edit, if set, changes the NacosServer, each policy and each pod before it is created. The pointer keeps Layout comparable.
	Edit *func(client.Object)
}

// EndpointsRange is reserved for benchmarks. Kubernetes allows no loopback address in Endpoints.
var EndpointsRange = netip.MustParsePrefix("198.18.0.0/16")

// Fleet makes pods, and plays their kubelet.
type Fleet struct {
	Layout
	*Watcher

	client client.Client
	serial atomic.Int64
}

// Pod is a member of the fleet. Its name begins with that of its service.
type Pod struct {
	*corev1.Pod
	Service, IP string
}

// NewFleet creates the namespace, the nodes, the NacosServer and the policies, but no pod.
func (r *Rig) NewFleet(ctx context.Context, layout Layout) (*Fleet, error) {
	f := &Fleet{Layout: layout, client: r.Client}
	if err := f.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}); err != nil {
		return nil, err
	}
	objects := []client.Object{testenv.NewServer("default", layout.NacosURL)}
	for i := range f.nodes() {
		objects = append(objects, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.Node(i)}})
	}
	for i := range layout.Services {
		policy := testenv.NewPolicy(Namespace, "default", Service(i).Name, layout.Recovery)
		policy.Spec.Template.OnLeaseLoss = layout.OnLeaseLoss
		policy.Spec.MetadataFrom = []v1alpha1.MetadataSource{{Key: "version", Label: "app.kubernetes.io/version"}}
		objects = append(objects, policy)
	}
	err := Each(ctx, "nodes and policies", len(objects), 8, func(ctx context.Context, i int) error { return f.create(ctx, objects[i]) })
	if err != nil {
		return nil, err
	}
	f.Watcher, err = watchPods(ctx, r.Config)
	return f, err
}

// Service returns the service of that number.
func Service(i int) nacos.Service {
	return nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: fmt.Sprintf("service-%04d", i), Cluster: "DEFAULT"}
}

func (f *Fleet) nodes() int { return f.Pods/podsPerNode + 1 }

// Node returns the name of a node, for any number.
func (f *Fleet) Node(i int) string { return fmt.Sprintf("node-%d", i%f.nodes()) }

// NewPod returns a pod that has yet to be created, for the service to which the fleet's i-th place belongs.
// Its address is one that no other pod had, and is on loopback in case Nacos should ever probe it.
func (f *Fleet) NewPod(i int) *Pod {
	serial, service := int(f.serial.Add(1)), Service(i*f.Services/f.Pods).Name
	const revision = "7c9d8f6b54"
	object := testenv.NewPod(Namespace, fmt.Sprintf("%s-%s-%05d", service, revision, serial))
	object.Labels = map[string]string{"app": service, "app.kubernetes.io/version": "1.4.0", "pod-template-hash": revision}
	object.Annotations = map[string]string{v1alpha1.InjectedAnnotation: "true"} // As the webhook leaves it.
	object.Spec.NodeName = f.Node(serial)
	ip := netip.AddrFrom4([4]byte{127, byte(1 + serial>>16), byte(serial >> 8), byte(serial)})
	if network := EndpointsRange.Addr().As4(); f.ForEndpoints {
		ip = netip.AddrFrom4([4]byte{network[0], network[1], byte(serial >> 8), byte(serial)})
	}
	object.Status.PodIP = ip.String()
	return &Pod{Pod: object, Service: service, IP: ip.String()}
}

// Create stores the pod.
func (f *Fleet) Create(ctx context.Context, pod *Pod) error { return f.create(ctx, pod.Pod) }

func (f *Fleet) create(ctx context.Context, object client.Object) error {
	if f.Edit != nil {
		(*f.Edit)(object)
	}
	return f.client.Create(ctx, object)
}

// Report says that the pod runs, and whether its containers are ready.
func (f *Fleet) Report(ctx context.Context, pod *Pod, ready bool) error {
	if f.ForEndpoints {
		return testenv.ReportPod(ctx, f.client, pod.Pod, pod.IP, ready, corev1.PodReady)
	}
	return testenv.ReportPod(ctx, f.client, pod.Pod, pod.IP, ready)
}

// Turn reports the pod's readiness, and waits for the gate to follow.
func (f *Fleet) Turn(ctx context.Context, pod *Pod, ready bool) error {
	if err := f.Report(ctx, pod, ready); err != nil {
		return err
	}
	return f.AwaitGate(ctx, pod, ready)
}

// Start creates a pod that is ready at once, and waits for its gate to open.
func (f *Fleet) Start(ctx context.Context, pod *Pod) error {
	if err := f.Create(ctx, pod); err != nil {
		return err
	}
	return f.Turn(ctx, pod, true)
}

// Retire deletes a pod gracefully: it terminates until its gate has closed, and then goes.
func (f *Fleet) Retire(ctx context.Context, pod *Pod) error {
	if err := f.client.Delete(ctx, pod.Pod); err != nil {
		return err
	}
	if err := f.AwaitGate(ctx, pod, false); err != nil {
		return err
	}
	if err := f.Report(ctx, pod, false); err != nil {
		return err
	}
	return f.Remove(ctx, pod)
}

// Remove deletes a pod with no grace.
func (f *Fleet) Remove(ctx context.Context, pod *Pod) error {
	return f.client.Delete(ctx, pod.Pod, client.GracePeriodSeconds(0))
}
