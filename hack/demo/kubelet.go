package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

var podKey = types.NamespacedName{Namespace: "default", Name: "orders-0"}

// kubelet stands in for the node of the sample pod. It runs the pod's app, a small HTTP server, probes
// it, and writes the pod's status as a kubelet would.
type kubelet struct {
	cluster *testenv.Cluster
	address *net.TCPAddr
	// warm is whether the app takes requests. Until then it answers 503.
	warm atomic.Bool
	stop func()
}

func startKubelet(ctx context.Context, cluster *testenv.Cluster) (*kubelet, error) {
	listener, err := listen()
	if err != nil {
		return nil, err
	}
	k := &kubelet{cluster: cluster, address: listener.Addr().(*net.TCPAddr)}
	app := &http.Server{Handler: k, ReadHeaderTimeout: time.Second}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = app.Serve(listener) })
	running.Go(func() {
		for probes := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-probes {
			_ = k.sync(ctx) // The pod may not exist, and the next probe tries again.
		}
	})
	k.stop = func() {
		cancel()
		app.Close()
		running.Wait()
	}
	return k, nil
}

// listen takes the sample's port on a loopback address of the pod's own. macOS has only 127.0.0.1, and
// something else may have the port, in which case the sample is given another.
func listen() (listener net.Listener, err error) {
	for _, address := range []string{"127.0.0.42:8080", "127.0.0.42:0", "127.0.0.1:0"} {
		if listener, err = net.Listen("tcp", address); err == nil {
			break
		}
	}
	return listener, err
}

// ServeHTTP is the app.
func (k *kubelet) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !k.warm.Load() {
		http.Error(w, "warming up", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "hello from "+podKey.Name)
}

func (k *kubelet) sync(ctx context.Context) error {
	var pod corev1.Pod
	if err := k.cluster.Client.Get(ctx, podKey, &pod); err != nil {
		return err
	}
	_, probeErr := call(ctx, k.address.String())
	ready := probeErr == nil

	before := pod.DeepCopy()
	status := &pod.Status
	status.Phase, status.PodIP, status.PodIPs = corev1.PodRunning, k.address.IP.String(), []corev1.PodIP{{IP: k.address.IP.String()}}
	status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, Ready: ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}}
	setCondition(status, corev1.ContainersReady, ready)
	setCondition(status, corev1.PodReady, ready && testenv.Gate(&pod).Status == corev1.ConditionTrue)
	patch := client.StrategicMergeFrom(before)
	if data, err := patch.Data(&pod); err != nil || string(data) == "{}" {
		return err
	}
	return k.cluster.Client.Status().Patch(ctx, &pod, patch)
}

func setCondition(status *corev1.PodStatus, conditionType corev1.PodConditionType, ok bool) {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse}
	if ok {
		condition.Status = corev1.ConditionTrue
	}
	for i := range status.Conditions {
		if status.Conditions[i].Type == conditionType {
			status.Conditions[i] = condition
			return
		}
	}
	status.Conditions = append(status.Conditions, condition)
}
