// Package ping lets a user with rights in only one namespace find out whether the controller runs. The user
// cannot read the leader's lock, but can send the webhook a pod, which the webhook refuses with its version.
package ping

import (
	"context"
	"errors"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/internal/version"
)

const (
	podName = "nacos-registrar-ping"
	answer  = "this is nacos-registrar, version "
)

// ErrSilent means that the request passed the mutating webhooks, and ours did not answer.
var ErrSilent = errors.New("the webhook did not answer")

// Send returns the version of the replica that answers. It stores nothing. The pod has no container, so that
// without an answer it fails validation, before any quota or security rule could refuse it for another reason.
func Send(ctx context.Context, c client.Writer, namespace string) (string, error) {
	err := c.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: podName}}, client.DryRunAll)
	if err == nil || apierrors.IsInvalid(err) {
		return "", ErrSilent
	}
	if _, found, ok := strings.Cut(err.Error(), answer); ok {
		return found, nil
	}
	return "", err
}

// Answer returns the webhook's refusal of a request that [Send] made, and "" for any other. It goes by the name
// alone, because a mesh's webhook may have added a container.
func Answer(request *admissionv1.AdmissionRequest) string {
	if request.Name != podName || request.DryRun == nil || !*request.DryRun {
		return ""
	}
	return answer + version.Version
}
