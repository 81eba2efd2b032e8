package controllers_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// Nodes are counted across the cluster, so this test runs before the parallel ones.
func TestLostNodes(t *testing.T) {
	s := newSerialScene(t)
	s.Server(s.nacos.URL)
	setReady := func(node *corev1.Node, status corev1.ConditionStatus) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
		s.Must(s.Client.Status().Update(t.Context(), node))
	}
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	var registrations []*v1alpha1.InstanceRegistration
	for i := range 4 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(s.Name, "-", i)}}
		s.Create(node)
		setReady(node, corev1.ConditionTrue)
		pod := s.ServingPod(fmt.Sprint("p", i), fmt.Sprint("127.0.1.", i+1), func(p *corev1.Pod) { p.Spec.NodeName = node.Name })
		nodes, pods, registrations = append(nodes, node), append(pods, pod), append(registrations, s.Registration(pod))
	}
	s.AwaitRegistered(registrations...)

	// However many nodes shut down, none is taken for a fault of the control plane.
	for _, node := range nodes {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "node is shutting down"}}
		s.Must(s.Client.Status().Update(t.Context(), node))
	}
	s.AwaitPhase(registrations[0], v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeShuttingDown)
	s.awaitIPs()
	for _, node := range nodes {
		setReady(node, corev1.ConditionTrue)
	}
	s.awaitIPs("127.0.1.1", "127.0.1.2", "127.0.1.3", "127.0.1.4")
	s.nacos.ClearRequests()

	// Nodes that only pods name do not count toward the majority.
	for i := range 9 {
		s.Pod(fmt.Sprint("pending", i), func(p *corev1.Pod) { p.Spec.NodeName = fmt.Sprint("made-up-", i) })
	}
	setReady(nodes[3], corev1.ConditionFalse) // Its kubelet still reports, so its pods speak for themselves.
	setReady(nodes[0], corev1.ConditionUnknown)
	s.Delete(nodes[1])
	s.AwaitPhase(registrations[0], v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeLost)
	s.AwaitGate(pods[0], corev1.ConditionFalse)
	s.awaitIPs("127.0.1.3", "127.0.1.4")

	setReady(nodes[2], corev1.ConditionUnknown)
	s.awaitIPs("127.0.1.1", "127.0.1.2", "127.0.1.3", "127.0.1.4")
	s.AwaitEvent("NacosServer", v1alpha1.EventMostNodesLost)
	s.wantWrites("127.0.1.3", 0, 0)
	s.Delete(pods[0])
	s.awaitIPs("127.0.1.2", "127.0.1.3", "127.0.1.4")

	setReady(nodes[0], corev1.ConditionTrue)
	s.awaitIPs("127.0.1.4")
	s.AwaitEvent("NacosServer", v1alpha1.EventNodesRecovered)

	s.Delete(pods[1])
	setReady(nodes[2], corev1.ConditionTrue)
	s.awaitIPs("127.0.1.3", "127.0.1.4")
}
