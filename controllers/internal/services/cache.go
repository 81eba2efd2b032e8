// Package services caches Kubernetes Services, from the moment that a registration names one. A cluster
// that lists no Service's address neither watches nor holds any.
package services

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// loadingTime is how long the first list may take before that counts as a fault.
const loadingTime = 10 * time.Second

// +kubebuilder:rbac:groups="",resources=services,verbs=list;watch

// Cache reads Services from the manager's cache.
type Cache struct {
	reader client.Reader

	want     sync.Once
	wanted   chan struct{}
	wantedAt time.Time
	read     atomic.Bool
}

// NewCache returns a cache that holds nothing until its first Get.
func NewCache(reader client.Reader) *Cache {
	return &Cache{reader: reader, wanted: make(chan struct{})}
}

// Run waits for the first Get, and then starts the informer. It calls onRead once all Services are there.
func (c *Cache) Run(ctx context.Context, informers cache.Informers, onChange toolscache.ResourceEventHandler, onRead func()) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.wanted:
	}
	// Without the right to list Services this waits for it, and the rest of the controller goes on.
	informer, err := informers.GetInformer(ctx, &corev1.Service{})
	if err == nil {
		_, err = informer.AddEventHandler(onChange)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The manager is stopping.
	} else if err != nil {
		return err
	}
	c.read.Store(true)
	onRead()
	return nil
}

// Get never waits. It returns nil for a Service that does not exist, and for all until read is true.
func (c *Cache) Get(ctx context.Context, key types.NamespacedName) (service *corev1.Service, read bool, err error) {
	c.want.Do(func() {
		c.wantedAt = time.Now()
		close(c.wanted)
	})
	if !c.read.Load() {
		return nil, false, nil
	}
	service = &corev1.Service{}
	if err := c.reader.Get(ctx, key, service); err != nil {
		return nil, true, client.IgnoreNotFound(err)
	}
	return service, true, nil
}

// Loading reports, after a Get, whether it is too early to say that Services cannot be read.
func (c *Cache) Loading() bool { return time.Since(c.wantedAt) < loadingTime }

// Trim keeps what an address depends on.
func Trim(service *corev1.Service) {
	spec := &service.Spec
	*service = corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, UID: service.UID, ResourceVersion: service.ResourceVersion},
		Spec:       corev1.ServiceSpec{Type: spec.Type, Selector: spec.Selector, Ports: spec.Ports, IPFamilies: spec.IPFamilies},
		Status:     corev1.ServiceStatus{LoadBalancer: service.Status.LoadBalancer},
	}
}
