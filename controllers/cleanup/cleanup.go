// Package cleanup undoes an installation, so that uninstalling strands no entry, gate or finalizer.
// Every step can be repeated.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/gate"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/ledger"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
)

const (
	workers = 16
	// stopTimeout allows for a replica on a dead node, whose pod never goes.
	stopTimeout = time.Minute
	podsPerPage = 500
)

// Job is one clean-up.
type Job struct {
	// Client must not read from a cache.
	Client                    client.Client
	Log                       logr.Logger
	Namespace, InstallationID string
	// Deployment and WebhookConfiguration name the controller's own. Either may be empty.
	Deployment, WebhookConfiguration string
	// HelmRelease, if set, limits the job to an uninstall of that release. At any other time it changes
	// nothing: tools that render a chart without Helm's hooks start the job when they install.
	HelmRelease string
}

// Run removes the webhook, stops the controller, withdraws its entries and routes, releases its gates and strips its
// finalizers. If persistent entries, marks or routes may be left in Nacos it does all the rest, keeps the ledger, and fails.
func (j *Job) Run(ctx context.Context) error {
	if j.HelmRelease != "" {
		if why, err := j.notUninstalling(ctx); err != nil {
			return err
		} else if why != "" {
			j.Log.Info("Nothing was changed, because this is not an uninstall. To clean up on purpose, run this job with the chart value cleanup.force=true.",
				"release", j.HelmRelease, "cause", why)
			return nil
		}
	}
	if j.WebhookConfiguration != "" {
		if err := j.delete(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: j.WebhookConfiguration}}); err != nil {
			return fmt.Errorf("removing the webhook: %w", err)
		}
	}
	if err := j.stopController(ctx); err != nil {
		return fmt.Errorf("stopping the controller: %w", err)
	}
	var registrations v1alpha1.InstanceRegistrationList
	if err := j.Client.List(ctx, &registrations); err != nil {
		return err
	}
	stranded := j.withdrawAll(ctx, registrations.Items)
	if err := errors.Join(stranded, j.withdrawRoutes(ctx), j.releaseGates(ctx), j.releaseRegistrations(ctx, registrations.Items, stranded != nil)); err != nil {
		return err
	}
	j.Log.Info("Cleaned up", "registrations", len(registrations.Items))
	return errors.Join(
		j.delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: j.Namespace, Name: ledger.Name}}),
		j.delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: j.Namespace, Name: v1alpha1.LockName}}),
	)
}

func (j *Job) delete(ctx context.Context, object client.Object) error {
	return client.IgnoreNotFound(j.Client.Delete(ctx, object))
}

func (j *Job) stopController(ctx context.Context) error {
	if j.Deployment == "" {
		return nil
	}
	var deployment appsv1.Deployment
	if err := j.Client.Get(ctx, types.NamespacedName{Namespace: j.Namespace, Name: j.Deployment}, &deployment); err != nil {
		return client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return err
	}
	if err := j.Client.SubResource("scale").Patch(ctx, &deployment, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`)),
		client.WithSubResourceBody(&autoscalingv1.Scale{})); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, stopTimeout, true, func(ctx context.Context) (bool, error) {
		var replicas corev1.PodList
		err := j.Client.List(ctx, &replicas, client.InNamespace(j.Namespace), client.MatchingLabelsSelector{Selector: selector})
		return !slices.ContainsFunc(replicas.Items, func(pod corev1.Pod) bool {
			owner := metav1.GetControllerOf(&pod)
			return owner != nil && owner.Kind == "ReplicaSet" && !pods.Reduce(&pod).Finished
		}), err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		j.Log.Info("Some of the controller's pods have not stopped; continuing anyway")
		return nil
	}
	return err
}

func (j *Job) releaseGates(ctx context.Context) error {
	var gated []*pods.Pod
	for next, more := "", true; more; more = next != "" {
		var page corev1.PodList
		if err := j.Client.List(ctx, &page, client.Limit(podsPerPage), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if pod := pods.Reduce(&page.Items[i]); pod.Gated && pod.GateReason != v1alpha1.GateReleased {
				gated = append(gated, pod)
			}
		}
		next = page.Continue
	}
	return each(gated, func(pod *pods.Pod) error {
		_, err := gate.Set(ctx, j.Client, pod, gate.Released)
		return err
	})
}

// releaseRegistrations deletes the generated ones, and leaves hand-written ones ready for another installation.
func (j *Job) releaseRegistrations(ctx context.Context, registrations []v1alpha1.InstanceRegistration, stranded bool) error {
	return each(registrations, func(listed v1alpha1.InstanceRegistration) error {
		return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var current v1alpha1.InstanceRegistration
			if err := j.Client.Get(ctx, client.ObjectKeyFromObject(&listed), &current); err != nil {
				return err
			}
			object, err := kube.SetFinalizer(ctx, j.Client, &current, false)
			switch {
			case err != nil:
				return err
			case stranded && object.Spec.Mode == v1alpha1.ModePersistent:
				return nil // The next attempt needs its address: a list omits an entry that is offline.
			case object.Policy() != "":
				return j.Client.Delete(ctx, object)
			case object.Status.Phase != v1alpha1.PhaseTerminated:
				object.Status.Phase, object.Status.Conditions = v1alpha1.PhaseWaiting, nil
			}
			object.Status.Instance, object.Status.Kept, object.Status.Pod.Leased = nil, false, false
			return j.Client.Status().Update(ctx, object)
		}))
	})
}

// each does all that it can, and returns the first error.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
