package rig

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

// Sighting is what a [Watcher] last saw of a pod, with the moment at which it saw each of the two change.
type Sighting struct {
	Ready, GateOpen bool
	ReadyAt, GateAt time.Time
}

// Watcher is a bare watch of the fleet's pods, with no cache or queue: no controller can learn of a change sooner.
type Watcher struct {
	mu        sync.Mutex
	pods      map[string]Sighting
	gateMoves int
}

func watchPods(ctx context.Context, config *rest.Config) (*Watcher, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	w := &Watcher{pods: map[string]Sighting{}}
	go func() {
		// A busy API server drops watches.
		for version := "0"; Sleep(ctx, 10*time.Millisecond) == nil; {
			version = w.follow(ctx, core.Pods(Namespace), version)
		}
	}()
	return w, nil
}

// follow reads one watch to its end, and returns the version at which to go on.
func (w *Watcher) follow(ctx context.Context, pods corev1client.PodInterface, version string) string {
	stream, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return version
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			return "0" // This begins with every pod as it then is.
		}
		w.see(event.Type, pod, time.Now())
		version = pod.ResourceVersion
	}
	return version
}

func (w *Watcher) see(event watch.EventType, pod *corev1.Pod, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if event == watch.Deleted {
		delete(w.pods, pod.Name)
		return
	}
	seen := w.pods[pod.Name]
	if ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.ContainersReady && c.Status == corev1.ConditionTrue
	}); ready != seen.Ready {
		seen.Ready, seen.ReadyAt = ready, now
	}
	if open := testenv.Gate(pod).Status == corev1.ConditionTrue; open != seen.GateOpen {
		seen.GateOpen, seen.GateAt = open, now
		w.gateMoves++
	}
	w.pods[pod.Name] = seen
}

// Seen returns the last sighting of a pod.
func (w *Watcher) Seen(pod *Pod) Sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pods[pod.Name]
}

// GateMoves counts how often any gate has opened or closed.
func (w *Watcher) GateMoves() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gateMoves
}

// AwaitGate waits until the pod's gate is open, or closed.
func (w *Watcher) AwaitGate(ctx context.Context, pod *Pod, open bool) error {
	return testenv.Await(ctx, func() error {
		if w.Seen(pod).GateOpen != open {
			return fmt.Errorf("the gate of pod %s has not become %t", pod.Name, open)
		}
		return nil
	})
}
