package explain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// gateLink is broken only when nothing stands behind a closed gate. Otherwise the gate follows the leases.
func (f *facts) gateLink() Link {
	gate := f.gate()
	uncovered := len(f.registrations)+len(f.selecting()) == 0 && !f.registrationsHidden
	switch {
	case !cli.Gated(f.pod):
		mend := "Create the pod again while a policy selects it and the webhook is up, or add " + string(v1alpha1.ReadinessGate) + " to its readinessGates."
		return link("gate", Warning, "The pod lacks the readiness gate. It can be registered, but a rollout does not wait for that.").
			because(v1alpha1.ReasonGateMissing, mend)
	case gate.Reason == v1alpha1.GateReleased:
		return link("gate", OK, "It was released, and no longer holds the pod back.")
	case gate.Status == corev1.ConditionTrue:
		return link("gate", OK, "It is open.")
	case uncovered && gate.Reason == v1alpha1.GateRegistrationDeleted:
		return link("gate", Broken, "It closed when the pod's last InstanceRegistration was deleted.").
			because(gate.Reason, "Create the registration again, or a policy that selects the pod.")
	default:
		return link("gate", Waiting, "It is closed, so the pod is not Ready until it is registered.")
	}
}

// podLinks judge whether the pod can serve. They read the pod itself, because a registration names only
// its first obstacle, and a Terminated one names none.
func (f *facts) podLinks() []Link {
	links := []Link{f.containersLink()}
	const lost = "Node %s is gone or has stopped reporting."
	node := f.pod.Spec.NodeName
	mend := "Restore the node, or delete the pod: " + f.kubectl(f.key.Namespace, "delete", "pod", f.key.Name)
	switch {
	case slices.ContainsFunc(f.registrations, func(r *v1alpha1.InstanceRegistration) bool { return cli.Ready(r).Reason == v1alpha1.ReasonNodeLost }):
		links = append(links, link("node", Broken, lost, node).because(v1alpha1.ReasonNodeLost, mend))
	case f.node != nil && slices.ContainsFunc(f.node.Status.Conditions, silent):
		// The controller overlooks this while most nodes look lost.
		links = append(links, link("node", Warning, lost, node).because(v1alpha1.ReasonNodeLost, mend))
	}
	return links
}

func silent(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
}

func (f *facts) containersLink() Link {
	const name = "containers"
	pod := f.pod
	describe := f.kubectl(f.key.Namespace, "describe", "pod", f.key.Name)
	switch {
	case pod.DeletionTimestamp != nil:
		return link(name, Broken, "The pod is being deleted.").
			because(v1alpha1.ReasonPodTerminating, "None is needed: its replacement is registered once it serves.")
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return link(name, Broken, "The pod has finished (%s), and will not serve again.", cmp.Or(pod.Status.Reason, string(pod.Status.Phase))).
			because(v1alpha1.ReasonPodFinished, "Replace it: "+f.kubectl(f.key.Namespace, "delete", "pod", f.key.Name))
	case pod.Status.PodIP == "":
		text := "The pod has no IP yet."
		if scheduled := cli.PodCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
			text = "The pod is not scheduled. " + scheduled.Message
		}
		return link(name, Broken, "%s", text).because(v1alpha1.ReasonPodHasNoIP, "See why it does not start: "+describe)
	case !f.containersReady():
		return link(name, Broken, "%s", unready(pod)).because(v1alpha1.ReasonContainersNotReady, "Check their probes and logs: "+describe)
	default:
		return link(name, OK, "They are ready, at %s.", pod.Status.PodIP)
	}
}

// unready names the containers that are not ready, with the kubelet's word for why.
func unready(pod *corev1.Pod) string {
	var names []string
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case container.Ready:
		case state.Waiting != nil:
			names = append(names, container.Name+" ("+cmp.Or(state.Waiting.Reason, "waiting")+")")
		case state.Terminated != nil:
			names = append(names, container.Name+" ("+cmp.Or(state.Terminated.Reason, "terminated")+")")
		default:
			names = append(names, container.Name+" (running, but its probe has not passed)")
		}
	}
	if len(names) == 0 {
		return "The pod's containers are not ready."
	}
	return "The pod waits for " + strings.Join(names, ", ") + "."
}
