package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// PodField is the cache index of registrations by their pod's name.
const PodField = "spec.pod.name"

// IndexByPod is the index function for [PodField].
func IndexByPod(object client.Object) []string {
	return []string{object.(*v1alpha1.InstanceRegistration).Spec.Pod.Name}
}

// RegistrationsOf returns the cached registrations that name the pod. They must not be changed.
func RegistrationsOf(ctx context.Context, cache client.Reader, pod types.NamespacedName) ([]v1alpha1.InstanceRegistration, error) {
	var list v1alpha1.InstanceRegistrationList
	err := cache.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{PodField: pod.Name})
	return list.Items, err
}

// PodOf returns the key of the pod that a registration names.
func PodOf(registration *v1alpha1.InstanceRegistration) types.NamespacedName {
	return types.NamespacedName{Namespace: registration.Namespace, Name: registration.Spec.Pod.Name}
}

// SetFinalizer adds or removes our finalizer, and returns the registration as it then is.
func SetFinalizer(ctx context.Context, c client.Client, cached *v1alpha1.InstanceRegistration, present bool) (*v1alpha1.InstanceRegistration, error) {
	changed := cached.DeepCopy()
	changed.Finalizers = slices.DeleteFunc(changed.Finalizers, func(name string) bool { return name == v1alpha1.Finalizer })
	if present {
		changed.Finalizers = append(changed.Finalizers, v1alpha1.Finalizer)
	}
	// A merge patch replaces the whole list, so the lock protects other controllers' finalizers.
	return changed, c.Patch(ctx, changed, client.MergeFromWithOptions(cached, client.MergeFromWithOptimisticLock{}))
}
