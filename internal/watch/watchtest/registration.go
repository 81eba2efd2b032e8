package watchtest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// Namespace is the Kubernetes namespace of every Registration.
const Namespace = "shop"

// Registration returns a Registered registration of weight 1, for a pod of the same name on node-1.
// The address is IP:port.
func Registration(name, service, address string) *v1alpha1.InstanceRegistration {
	return &v1alpha1.InstanceRegistration{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Spec: v1alpha1.InstanceRegistrationSpec{
			Pod:           v1alpha1.PodReference{Name: name},
			ReleaseTarget: v1alpha1.ReleaseTarget{Name: service, ReleaseID: "r1"},
			Listing: v1alpha1.Listing{
				Endpoint: v1alpha1.Endpoint{Port: intstr.FromString("http")},
				Nacos:    v1alpha1.NacosTarget{Service: service},
			},
		},
		Status: v1alpha1.InstanceRegistrationStatus{
			Phase:    v1alpha1.PhaseRegistered,
			Instance: &v1alpha1.Instance{Address: address, ServerURL: "http://nacos.invalid", Node: "node-1", Weight: 1},
		},
	}
}
