package cleanup

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/internal/helm"
)

// abandonedAfter is the age at which an uninstall no longer counts. Helm leaves a failed one marked as
// "uninstalling" for good, and writes the record again before each hook of a new attempt.
const abandonedAfter = time.Hour

// notUninstalling returns why no uninstall of the Helm release is under way, or "" if one is.
func (j *Job) notUninstalling(ctx context.Context) (string, error) {
	var records []metav1.PartialObjectMetadata
	// These are Helm's two ways to store a release in the cluster.
	for _, kind := range []string{"SecretList", "ConfigMapList"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		if err := j.Client.List(ctx, &list, client.InNamespace(j.Namespace), client.MatchingLabels(helm.RecordLabels(j.HelmRelease))); err != nil {
			return "", fmt.Errorf("reading the record of Helm release %s: %w", j.HelmRelease, err)
		}
		records = append(records, list.Items...)
	}
	switch latest := helm.Latest(records); {
	case len(records) == 0:
		return "this namespace has no record of the Helm release", nil
	case latest.Status != "uninstalling":
		return fmt.Sprintf("the status of the Helm release is %q", latest.Status), nil
	case !latest.Written.IsZero() && time.Since(latest.Written) > abandonedAfter:
		return "the last uninstall of the Helm release began more than an hour ago", nil
	default:
		return "", nil
	}
}
