// Package v1alpha1 holds the kinds of nacos-registrar.dev/v1alpha1: a [NacosServer] says where
// Nacos is, an [InstanceRegistration] lists one pod endpoint there, and a [RegistrationPolicy] makes
// one registration, or one [SupervisedInstance], for each pod that it selects.
//
// +kubebuilder:object:generate=true
// +groupName=nacos-registrar.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "nacos-registrar.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&NacosServer{}, &NacosServerList{},
		&InstanceRegistration{}, &InstanceRegistrationList{},
		&RegistrationPolicy{}, &RegistrationPolicyList{},
		&SupervisedInstance{}, &SupervisedInstanceList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
