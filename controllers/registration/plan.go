// Package registration reconciles InstanceRegistrations, in two halves. The [Planner] turns the caches
// into a wish for the lease keeper and never waits for anything, so a deregistration cannot queue behind
// a write to Kubernetes. The [StatusWriter] stores what the keeper reports.
package registration

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// facts are all that a wish depends on. pod and server are nil when they do not exist.
type facts struct {
	registration    *v1alpha1.InstanceRegistration
	pod             *pods.Pod
	nodeLost        bool
	server          *v1alpha1.NacosServer
	namespaceLabels labels.Set
	autoRecover     bool
	installation    string
}

// plan says what should become of a registration.
func plan(f facts) lease.Wish {
	object := f.registration
	spec, status := &object.Spec, &object.Status
	serverURL, serverProblem := checkServer(f)
	wish := lease.Wish{
		UID: object.UID, Generation: object.Generation, Lifecycle: spec.Lifecycle,
		Service:     lease.ServiceOf(spec, serverURL),
		Hold:        serverProblem,
		AutoRecover: f.autoRecover,
		LatchStored: status.Phase == v1alpha1.PhaseTerminated,
		// Only a gate that is open can be kept open.
		KeepServing: spec.OnLeaseLoss == v1alpha1.KeepServing && (status.Phase == v1alpha1.PhaseRegistered || status.Kept),
	}
	if object.DeletionTimestamp != nil {
		wish.Deleted, wish.Unlist = true, lease.Deleted
		return wish
	}
	if wish.Unlist = checkIdentity(object, f.pod); wish.Unlist.Present() {
		return wish
	}
	wish.Pod, wish.Revision = f.pod.UID, f.pod.Revision()
	if wish.Unlist = checkAlive(f.pod); wish.Unlist.Present() {
		return wish
	}

	address, noAddress := resolve(spec.Endpoint, f.pod)
	if !noAddress.Present() {
		wish.Entry = lease.NewEntry(spec, serverURL, f.pod.UID, f.pod.Node, address)
		wish.Prepared = slices.Contains(object.Finalizers, v1alpha1.Finalizer) && wish.Entry.StoredIn(status)
		if err := wish.Entry.Validate(f.installation); err != nil {
			wish.Hold = kube.Because(v1alpha1.ReasonInvalidSpec, "Nacos would refuse this: %s. Correct the spec.", registrar.Cause(err))
		}
	}
	wish.Unlist = cmp.Or(checkSuspend(spec), checkAccess(f), noAddress, checkServing(f))
	if !wish.Unlist.Present() && f.pod.GateOpen && status.Pod.Leased {
		wish.LatchStored = false // The gate closes before the entry goes.
	}
	return wish
}

func checkServer(f facts) (url string, problem kube.Cause) {
	if f.server == nil {
		return "", kube.Because(v1alpha1.ReasonServerNotFound,
			"NacosServer %q does not exist. Create it, or name another in spec.nacos.server.", f.registration.Spec.Nacos.Server)
	}
	settings, problem := server.SettingsOf(f.server)
	return settings.URL, problem
}

// checkIdentity makes sure that the release target is true of this pod.
func checkIdentity(object *v1alpha1.InstanceRegistration, pod *pods.Pod) kube.Cause {
	spec, bound := &object.Spec, object.Status.Pod
	if pod == nil {
		return kube.Because(v1alpha1.ReasonPodNotFound,
			"Pod %q does not exist in this namespace. Create it, or delete this registration.", spec.Pod.Name)
	}
	if spec.Pod.UID != "" && spec.Pod.UID != pod.UID {
		return kube.Because(v1alpha1.ReasonPodUIDMismatch,
			"Pod %q has the UID %s, not %q. Create the registration again with that spec.pod.uid, or with none.", pod.Name, pod.UID, spec.Pod.UID)
	}
	if bound.UID != pod.UID && bound.Revision != "" && bound.Revision != pod.Revision() {
		return kube.Because(v1alpha1.ReasonRevisionChanged,
			"Pod %q is now of revision %q, not %q, so the release target would be false. Create the registration again for the new release.",
			pod.Name, pod.Revision(), bound.Revision)
	}
	if release := pod.AnnotationSet.Get(v1alpha1.ReleaseIDAnnotation); release != "" && release != spec.ReleaseTarget.ReleaseID {
		return kube.Because(v1alpha1.ReasonReleaseMismatch,
			"The pod's annotation %s is %q, but spec.releaseTarget.releaseID is %q. Correct the annotation, or create the registration again.",
			v1alpha1.ReleaseIDAnnotation, release, spec.ReleaseTarget.ReleaseID)
	}
	return kube.Cause{}
}

func checkAlive(pod *pods.Pod) kube.Cause {
	switch {
	case pod.Terminating:
		return kube.Because(v1alpha1.ReasonPodTerminating, "The pod is being deleted.")
	case pod.Finished:
		return kube.Because(v1alpha1.ReasonPodFinished, "The pod has finished, and will not serve again. Replace it.")
	default:
		return kube.Cause{}
	}
}

func checkSuspend(spec *v1alpha1.InstanceRegistrationSpec) kube.Cause {
	if !spec.Suspend {
		return kube.Cause{}
	}
	return kube.Because(v1alpha1.ReasonSuspended, "spec.suspend is true. Set it to false, as kubectl nacos resume does.")
}

func checkAccess(f facts) kube.Cause {
	target := f.registration.Spec.Nacos
	// Every namespace has its name as a label. One that the cache has yet to show must not pass a NotIn rule.
	if f.server == nil || f.server.Spec.Access == nil || (f.namespaceLabels != nil && f.server.Spec.Allows(f.namespaceLabels, target)) {
		return kube.Cause{}
	}
	return kube.Because(v1alpha1.ReasonAccessDenied,
		"No rule in spec.access of NacosServer %q lets namespace %s publish service %q (group %s, Nacos namespace %s). Ask an administrator to add one.",
		target.Server, f.registration.Namespace, target.Service, target.Group, target.Namespace)
}

// checkServing never looks at the pod's Ready condition, which waits for our gate.
func checkServing(f facts) kube.Cause {
	switch {
	case f.nodeLost:
		return kube.Because(v1alpha1.ReasonNodeLost, "Node %s is gone or has stopped reporting. Restore it, or delete the pod.", f.pod.Node)
	case !f.pod.ContainersReady:
		return kube.Because(v1alpha1.ReasonContainersNotReady, "The pod's containers are not ready. If that lasts, check their readiness probes and logs.")
	default:
		return kube.Cause{}
	}
}

// resolve finds the endpoint's address in the pod.
func resolve(endpoint v1alpha1.Endpoint, pod *pods.Pod) (netip.AddrPort, kube.Cause) {
	port, problem := resolvePort(endpoint.Port.String(), pod.Ports)
	ip := pod.IPv4
	if endpoint.IPFamily == corev1.IPv6Protocol {
		ip = pod.IPv6
	}
	switch {
	case problem.Present():
	case !pod.HasIP():
		problem = kube.Because(v1alpha1.ReasonPodHasNoIP, "The pod has no IP yet. If that lasts, check that it is scheduled and can start.")
	case !ip.IsValid():
		problem = kube.Because(v1alpha1.ReasonIPFamilyNotFound,
			"The pod has no %s address. Use the other family in spec.endpoint.ipFamily.", endpoint.IPFamily)
	}
	return netip.AddrPortFrom(ip, port), problem
}

// resolvePort takes a name or a number. A number need not be declared, as in a Service's targetPort.
func resolvePort(wanted string, declared []pods.Port) (uint16, kube.Cause) {
	number, err := strconv.ParseUint(wanted, 10, 16)
	numeric, otherProtocol := err == nil, false
	for _, port := range declared {
		if port.Name == wanted || (numeric && port.Number == uint16(number)) {
			if port.TCP {
				return port.Number, kube.Cause{}
			}
			otherProtocol = true
		}
	}
	switch {
	case otherProtocol:
		return 0, kube.Because(v1alpha1.ReasonPortNotTCP, "Port %s of the pod is not TCP. Name a TCP port in spec.endpoint.port.", wanted)
	case numeric:
		return uint16(number), kube.Cause{}
	}
	names := make([]string, len(declared))
	for i, port := range declared {
		names[i] = cmp.Or(port.Name, strconv.Itoa(int(port.Number)))
	}
	return 0, kube.Because(v1alpha1.ReasonPortNotFound,
		"The pod has no port named %q; it declares %v. Name one of those, or a number, in spec.endpoint.port.", wanted, names[:min(len(names), 20)])
}
