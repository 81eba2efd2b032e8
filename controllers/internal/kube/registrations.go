package kube

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// Note cuts a message to the API server's limit on the text of an Event, which is in bytes.
func Note(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), 1024)], "")
}

// Bound is a registration or a supervised instance.
type Bound interface {
	client.Object
	BoundTo() v1alpha1.PodReference
	Policy() string
}

// PodField is the cache index of both kinds by their pod's name.
const PodField = "spec.pod.name"

// IndexByPod is the index function for [PodField].
func IndexByPod(object client.Object) []string {
	return []string{object.(Bound).BoundTo().Name}
}

// RegistrationsOf returns the cached registrations that name the pod. They must not be changed.
func RegistrationsOf(ctx context.Context, cache client.Reader, pod types.NamespacedName) ([]v1alpha1.InstanceRegistration, error) {
	var list v1alpha1.InstanceRegistrationList
	err := cache.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{PodField: pod.Name})
	return list.Items, err
}

// SupervisedOf is [RegistrationsOf] for supervised instances.
func SupervisedOf(ctx context.Context, cache client.Reader, pod types.NamespacedName) ([]v1alpha1.SupervisedInstance, error) {
	var list v1alpha1.SupervisedInstanceList
	err := cache.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{PodField: pod.Name})
	return list.Items, err
}

// PodOf returns the key of the pod that an object names.
func PodOf(object Bound) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.BoundTo().Name}
}

// SetFinalizer adds or removes our finalizer, and returns the object as it then is.
func SetFinalizer[T Bound](ctx context.Context, c client.Client, cached T, present bool) (T, error) {
	changed := cached.DeepCopyObject().(T)
	if present {
		controllerutil.AddFinalizer(changed, v1alpha1.Finalizer)
	} else {
		controllerutil.RemoveFinalizer(changed, v1alpha1.Finalizer)
	}
	// A merge patch replaces the whole list, so the lock protects other controllers' finalizers.
	return changed, c.Patch(ctx, changed, client.MergeFromWithOptions(cached, client.MergeFromWithOptimisticLock{}))
}
