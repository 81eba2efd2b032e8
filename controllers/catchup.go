package controllers

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
)

const (
	catchUpPoll = 50 * time.Millisecond
	// catchUpTimeout is followed by another try, with a new list.
	catchUpTimeout = 10 * time.Second
	// maxPodChecks is a sample: a cache that is behind is behind for all pods alike.
	maxPodChecks = 50
)

// versions are objects' resource versions.
type versions map[key]string

// catchUp waits until the caches show all that the last leader wrote. A cache that had synced once may
// still be behind, and would then revive a Terminated lease, or sweep away a new entry.
func (c *controller) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for _, kind := range []struct {
		name   string
		cached func() (versions, error)
	}{
		{"InstanceRegistration", func() (versions, error) { return versionsOf(c.allRegistrations()), nil }},
		{"NacosServer", func() (versions, error) {
			var list v1alpha1.NacosServerList
			err := c.client.List(ctx, &list)
			return versionsOf(list.Items), err
		}},
		{"RegistrationPolicy", func() (versions, error) {
			var list v1alpha1.RegistrationPolicyList
			err := c.client.List(ctx, &list)
			return versionsOf(list.Items), err
		}},
	} {
		if err := c.catchUpOn(ctx, kind.name, kind.cached); err != nil {
			return fmt.Errorf("waiting for the cache of kind %s: %w", kind.name, err)
		}
	}
	if err := c.catchUpOnPods(ctx); err != nil {
		return fmt.Errorf("waiting for the cache of pods: %w", err)
	}
	return nil
}

func (c *controller) catchUpOn(ctx context.Context, kind string, cached func() (versions, error)) error {
	want, listVersion, err := c.liveVersions(ctx, kind)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, catchUpPoll, true, func(context.Context) (bool, error) {
		have, err := cached()
		return caughtUp(have, want, listVersion), err
	})
}

// liveVersions lists a kind in pages, because even bare metadata is several times the size of what we cache.
func (c *controller) liveVersions(ctx context.Context, kind string) (all versions, listVersion string, err error) {
	all = versions{}
	for next := ""; ; {
		var page metav1.PartialObjectMetadataList
		page.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		if err := c.live.List(ctx, &page, client.Limit(pods.PageSize), client.Continue(next)); err != nil {
			return nil, "", err
		}
		maps.Copy(all, versionsOf(page.Items))
		if next = page.Continue; next == "" {
			return all, page.ResourceVersion, nil
		}
	}
}

// caughtUp reports whether a cache is at least as new as a list.
func caughtUp(have, want versions, listVersion string) bool {
	behind := false
	for name, version := range have {
		// A watch delivers changes in order, so one from after the list proves all before it.
		if kube.Older(listVersion, version) {
			return true
		}
		behind = behind || want[name] != version
	}
	return !behind && len(have) == len(want)
}

// catchUpOnPods confirms the cache where it says that a Registered pod has stopped serving.
func (c *controller) catchUpOnPods(ctx context.Context) error {
	checks := 0
	for _, registration := range c.allRegistrations() {
		entry, name := lease.StoredEntry(&registration), kube.PodOf(&registration)
		if pod := c.pods.Get(name); entry == nil || (pod != nil && pod.UID == entry.Pod && pod.ContainersReady) {
			continue
		}
		if checks++; checks > maxPodChecks {
			return nil
		}
		var live corev1.Pod
		if err := c.live.Get(ctx, name, &live); client.IgnoreNotFound(err) != nil {
			return err
		} else if err != nil {
			continue
		}
		if err := wait.PollUntilContextCancel(ctx, catchUpPoll, true, func(ctx context.Context) (bool, error) {
			if pod := c.pods.Get(name); pod != nil {
				return !kube.Older(pod.ResourceVersion, live.ResourceVersion), nil
			}
			// It has yet to arrive, or has been deleted since.
			err := c.live.Get(ctx, name, &corev1.Pod{})
			return err != nil, client.IgnoreNotFound(err)
		}); err != nil {
			return err
		}
	}
	return nil
}

func versionsOf[T any, P interface {
	*T
	metav1.Object
}](items []T) versions {
	all := make(versions, len(items))
	for i := range items {
		object := P(&items[i])
		all[key{Namespace: object.GetNamespace(), Name: object.GetName()}] = object.GetResourceVersion()
	}
	return all
}
