// Package pods caches every pod of the cluster, reduced to the few facts that the controller reads.
// A corev1.Pod takes over a kilobyte even when empty, so the cache holds a type of its own.
package pods

import (
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

// Pod is a cached pod. It is shared, and never changed.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Facts

	Ports []Port
}

// Facts are what can change in a pod's life.
type Facts struct {
	LabelSet, AnnotationSet Tags
	Node                    string
	IPv4, IPv6              netip.Addr
	ContainersReady         bool
	Terminating, Finished   bool
	// Gated says whether the spec names our readiness gate.
	Gated bool
	// GateOpen and GateReason are the gate's condition. The reason is empty while it is absent.
	GateOpen   bool
	GateReason string
	// ClosedGates names the other readiness gates that are not True, with a space after each.
	ClosedGates string
}

// Port is a declared container port.
type Port struct {
	Name   string
	Number uint16
	TCP    bool
}

// Reduce keeps what the controller reads of a pod.
func Reduce(full *corev1.Pod) *Pod {
	pod := &Pod{
		Namespace: Intern(full.Namespace), Name: full.Name, UID: full.UID, ResourceVersion: full.ResourceVersion,
		Facts: Facts{
			LabelSet:      NewTags(full.Labels),
			AnnotationSet: NewTags(full.Annotations),
			Node:          Intern(full.Spec.NodeName),
			Terminating:   full.DeletionTimestamp != nil,
			Finished:      full.Status.Phase == corev1.PodSucceeded || full.Status.Phase == corev1.PodFailed,
			Gated:         slices.Contains(full.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: v1alpha1.ReadinessGate}),
		},
	}
	pod.addIP(full.Status.PodIP)
	for _, ip := range full.Status.PodIPs {
		pod.addIP(ip.IP)
	}
	for i := range full.Spec.Containers {
		pod.addPorts(&full.Spec.Containers[i])
	}
	for i := range full.Spec.InitContainers {
		// Only a sidecar still listens once the pod is ready.
		if c := &full.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			pod.addPorts(c)
		}
	}
	for _, condition := range full.Status.Conditions {
		switch condition.Type {
		case corev1.ContainersReady:
			pod.ContainersReady = condition.Status == corev1.ConditionTrue
		case v1alpha1.ReadinessGate:
			pod.GateOpen, pod.GateReason = condition.Status == corev1.ConditionTrue, Intern(condition.Reason)
		}
	}
	pod.ClosedGates = closedGates(full)
	return pod
}

func closedGates(pod *corev1.Pod) string {
	var closed strings.Builder
	for _, gate := range pod.Spec.ReadinessGates {
		open := func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}
		if gate.ConditionType != v1alpha1.ReadinessGate && !slices.ContainsFunc(pod.Status.Conditions, open) {
			closed.WriteString(string(gate.ConditionType) + " ")
		}
	}
	return Intern(closed.String())
}

func (p *Pod) addIP(text string) {
	ip, err := netip.ParseAddr(text)
	if ip = ip.Unmap(); err == nil && ip.Is4() {
		p.IPv4 = ip
	} else if err == nil {
		p.IPv6 = ip
	}
}

func (p *Pod) addPorts(container *corev1.Container) {
	for _, port := range container.Ports {
		p.Ports = append(p.Ports, Port{
			Name: Intern(port.Name), Number: uint16(port.ContainerPort), TCP: port.Protocol == corev1.ProtocolTCP || port.Protocol == "",
		})
	}
}

// Key returns the pod's namespace and name.
func (p *Pod) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
}

// HasIP reports whether the pod has an address of either family.
func (p *Pod) HasIP() bool { return p.IPv4.IsValid() || p.IPv6.IsValid() }

// Revision returns the hash that a Deployment, StatefulSet, DaemonSet or Argo Rollout gave the pod's
// template, or "" for a bare pod.
func (p *Pod) Revision() string {
	for _, label := range []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, "rollouts-pod-template-hash",
	} {
		if revision := p.LabelSet.Get(label); revision != "" {
			return revision
		}
	}
	return ""
}
