package controllers

import (
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
)

// cacheOptions keep only what the controller reads. Cached objects are shared, and must never be changed.
func cacheOptions(namespace string, httpClient *http.Client) cache.Options {
	return cache.Options{
		HTTPClient:                   httpClient,
		ReaderFailOnMissingInformer:  true,
		DefaultUnsafeDisableDeepCopy: new(true),
		DefaultTransform:             cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.InstanceRegistration{}: {Transform: trimming(trimRegistration)},
			&corev1.Node{}:                   {Transform: trimming(trimNode)},
			&corev1.Secret{}:                 {Transform: trimming(trimSecret), Namespaces: map[string]cache.Config{namespace: {}}},
		},
	}
}

func trimming[T any](trim func(*T)) toolscache.TransformFunc {
	return func(object any) (any, error) {
		if typed, ok := object.(*T); ok {
			trim(typed)
		}
		return object, nil
	}
}

// trimRegistration is safe because we only ever patch a registration or update its status.
func trimRegistration(object *v1alpha1.InstanceRegistration) {
	object.ManagedFields, object.Annotations = nil, nil
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels}}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	*node = trimmed
}

// trimSecret drops, among others, the releases that Helm keeps in the same namespace.
func trimSecret(secret *corev1.Secret) {
	secret.ManagedFields, secret.Annotations = nil, nil
	maps.DeleteFunc(secret.Data, func(key string, _ []byte) bool { return !slices.Contains(server.SecretKeys(), key) })
}

// patientTransport repeats an informer's request until the API server answers. Left to themselves,
// informers back off for up to a minute, during which dead pods would stay listed after an outage.
type patientTransport struct{ next http.RoundTripper }

func (t patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for {
		response, err := t.next.RoundTrip(request)
		if err == nil || request.Method != http.MethodGet {
			return response, err
		}
		select {
		case <-request.Context().Done():
			return nil, err
		case <-time.After(time.Second):
		}
	}
}
