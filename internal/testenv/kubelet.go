package testenv

import (
	"context"
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// Port is the number of the port named http on a pod from [NewPod].
const Port = 8080

// NewPod returns a pod with the readiness gate and a port named http.
func NewPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			ReadinessGates: []corev1.PodReadinessGate{{ConditionType: v1alpha1.ReadinessGate}},
			Containers: []corev1.Container{{
				Name:  "app",
				Image: "app",
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: Port, Protocol: corev1.ProtocolTCP}},
			}},
		},
	}
}

// NewListing returns a listing of the port named http.
func NewListing(server, service string) v1alpha1.Listing {
	return v1alpha1.Listing{
		Endpoint: v1alpha1.Endpoint{Port: intstr.FromString("http")},
		Nacos:    v1alpha1.NacosTarget{Server: server, Service: service},
	}
}

// NewRegistration returns a registration, named after the pod, of its port named http.
func NewRegistration(pod *corev1.Pod, server, service string) *v1alpha1.InstanceRegistration {
	return &v1alpha1.InstanceRegistration{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Spec: v1alpha1.InstanceRegistrationSpec{
			Pod:           v1alpha1.PodReference{Name: pod.Name},
			ReleaseTarget: v1alpha1.ReleaseTarget{Name: service, ReleaseID: "r1"},
			Listing:       NewListing(server, service),
		},
	}
}

// NewPolicy returns a policy, named after the service, for pods labelled app=service.
func NewPolicy(namespace, server, service string, recovery v1alpha1.Recovery) *v1alpha1.RegistrationPolicy {
	return &v1alpha1.RegistrationPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: service},
		Spec: v1alpha1.RegistrationPolicySpec{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"app": service}},
			Template: v1alpha1.RegistrationTemplate{Listing: NewListing(server, service)},
			Recovery: recovery,
		},
	}
}

// NewServer returns a NacosServer with no login.
func NewServer(name, url string) *v1alpha1.NacosServer {
	return &v1alpha1.NacosServer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NacosServerSpec{URL: url}}
}

// ReportPod writes what a kubelet would: that the pod runs at ip, and whether its containers are ready.
// Like a kubelet, it leaves the readiness gate alone. Further conditions get the same status.
func ReportPod(ctx context.Context, c client.Client, pod *corev1.Pod, ip string, ready bool, further ...corev1.PodConditionType) error {
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	conditions := []corev1.PodCondition{{Type: corev1.ContainersReady, Status: status}}
	for _, name := range further {
		conditions = append(conditions, corev1.PodCondition{Type: name, Status: status})
	}
	encoded, err := json.Marshal(conditions)
	if err != nil {
		return err
	}
	patch := `{"status":{"phase":"Running","podIP":` + strconv.Quote(ip) +
		`,"podIPs":[{"$patch":"replace"},{"ip":` + strconv.Quote(ip) + `}],"conditions":` + string(encoded) + `}}`
	return c.Status().Patch(ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
}

// Gate returns the pod's readiness gate condition, which is zero while it is absent.
func Gate(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1alpha1.ReadinessGate {
			return condition
		}
	}
	return corev1.PodCondition{}
}
