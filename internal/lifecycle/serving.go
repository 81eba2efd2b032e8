package lifecycle

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
)

// Node is the state of a pod's node.
type Node uint8

// The states of a node.
const (
	NodeUp Node = iota
	// NodeShuttingDown stops its pods without deleting them, so only the node says that they are leaving.
	NodeShuttingDown
	// NodeLost is gone or silent. Its pods look ready for ever.
	NodeLost
)

// shutdownMessage is what a kubelet puts in its node's Ready condition during a graceful shutdown.
const shutdownMessage = "node is shutting down"

// NodeOf reads a node's state.
func NodeOf(node *corev1.Node) Node {
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type != corev1.NodeReady:
		case condition.Status == corev1.ConditionUnknown:
			return NodeLost
		case condition.Status == corev1.ConditionFalse && strings.Contains(condition.Message, shutdownMessage):
			return NodeShuttingDown
		}
	}
	return NodeUp
}

// CheckNode returns why the pods of a node do not serve, or no cause.
func CheckNode(name string, node Node) Cause {
	switch node {
	case NodeLost:
		return Because(v1alpha1.ReasonNodeLost, "Node %s is gone or has stopped reporting. Restore it, or delete the pod.", name)
	case NodeShuttingDown:
		return Because(v1alpha1.ReasonNodeShuttingDown, "Node %s is shutting down.", name)
	default:
		return Cause{}
	}
}

var noIP = Because(v1alpha1.ReasonPodHasNoIP, "The pod has no IP yet. If that lasts, check that it is scheduled and can start.")

// NotServing returns why a pod does not serve, or no cause. It never looks at the pod's Ready condition,
// which waits for our gate.
func NotServing(pod *pods.Pod, node Node, ignoredGates []string) Cause {
	switch ended := checkAlive(pod); {
	case ended.Present():
		return ended
	case !pod.HasIP():
		return noIP
	case node != NodeUp:
		return CheckNode(pod.Node, node)
	case !pod.ContainersReady:
		return Because(v1alpha1.ReasonContainersNotReady, "The pod's containers are not ready. If that lasts, check their readiness probes and logs.")
	}
	for gate := range strings.FieldsSeq(pod.ClosedGates) {
		if !slices.Contains(ignoredGates, gate) {
			return Because(v1alpha1.ReasonOtherGateClosed,
				"The pod's readiness gate %s is not True. If that gate does not decide whether the pod serves, add it to ignoreReadinessGates.", gate)
		}
	}
	return Cause{}
}

// Starting reports whether a reason is one that every pod can have on its way to serving.
func Starting(reason string) bool {
	return reason == v1alpha1.ReasonPodHasNoIP || reason == v1alpha1.ReasonContainersNotReady || reason == v1alpha1.ReasonOtherGateClosed
}

func checkAlive(pod *pods.Pod) Cause {
	switch {
	case pod.Terminating:
		return Because(v1alpha1.ReasonPodTerminating, "The pod is being deleted.")
	case pod.Finished:
		return Because(v1alpha1.ReasonPodFinished, "The pod has finished, and will not serve again. Replace it.")
	default:
		return Cause{}
	}
}

// Address finds an endpoint's address in a pod.
func Address(endpoint v1alpha1.Endpoint, pod *pods.Pod) (netip.AddrPort, Cause) {
	port, problem := Port(endpoint.Port.String(), pod.Ports)
	ip := pod.IPv4
	if endpoint.IPFamily == corev1.IPv6Protocol {
		ip = pod.IPv6
	}
	switch {
	case problem.Present():
		return netip.AddrPort{}, problem
	case !pod.HasIP():
		return netip.AddrPort{}, noIP
	case !ip.IsValid():
		return netip.AddrPort{}, Because(v1alpha1.ReasonIPFamilyNotFound,
			"The pod has no %s address. Use the other family in spec.endpoint.ipFamily.", endpoint.IPFamily)
	}
	return netip.AddrPortFrom(ip, port), Cause{}
}

// Port takes a name or a number. A number need not be declared, as in a Service's targetPort.
func Port(wanted string, declared []pods.Port) (uint16, Cause) {
	number, err := strconv.ParseUint(wanted, 10, 16)
	numeric, otherProtocol := err == nil, false
	for _, port := range declared {
		if port.Name == wanted || (numeric && port.Number == uint16(number)) {
			if port.TCP {
				return port.Number, Cause{}
			}
			otherProtocol = true
		}
	}
	switch {
	case otherProtocol:
		return 0, Because(v1alpha1.ReasonPortNotTCP, "Port %s of the pod is not TCP. Name a TCP port in spec.endpoint.port.", wanted)
	case numeric:
		return uint16(number), Cause{}
	}
	return 0, Because(v1alpha1.ReasonPortNotFound,
		"The pod has no port named %q; it declares %v. Name one of those, or a number, in spec.endpoint.port.", wanted, portNames(declared))
}
