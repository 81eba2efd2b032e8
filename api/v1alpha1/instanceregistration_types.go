package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// InstanceRegistration lists one pod endpoint in Nacos, under one lease, while the pod can serve.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=ireg,categories=nacos
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.spec.pod.name`
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.nacos.service`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.instance.address`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Listed",type=string,JSONPath=`.status.conditions[?(@.type=="Listed")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Server",type=string,priority=1,JSONPath=`.spec.nacos.server`
// +kubebuilder:printcolumn:name="Nacos-Namespace",type=string,priority=1,JSONPath=`.spec.nacos.namespace`
// +kubebuilder:printcolumn:name="Group",type=string,priority=1,JSONPath=`.spec.nacos.group`
// +kubebuilder:printcolumn:name="Listed-Reason",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Listed")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type InstanceRegistration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec InstanceRegistrationSpec `json:"spec"`
	// +kubebuilder:default={phase: Waiting}
	// +optional
	Status InstanceRegistrationStatus `json:"status,omitzero"`
}

// InstanceRegistrationSpec names the exact pod endpoint and release. Its pod, endpoint, releaseTarget,
// nacos and mode are immutable.
//
// +kubebuilder:validation:XValidation:rule=`self.pod == oldSelf.pod`,message="is immutable: create another registration",fieldPath=".pod"
// +kubebuilder:validation:XValidation:rule=`self.endpoint == oldSelf.endpoint`,message="is immutable: create another registration",fieldPath=".endpoint"
// +kubebuilder:validation:XValidation:rule=`self.releaseTarget == oldSelf.releaseTarget`,message="is immutable: create another registration",fieldPath=".releaseTarget"
// +kubebuilder:validation:XValidation:rule=`self.nacos == oldSelf.nacos`,message="is immutable: create another registration",fieldPath=".nacos"
// +kubebuilder:validation:XValidation:rule=`self.mode == oldSelf.mode`,message="is immutable: create another registration",fieldPath=".mode"
type InstanceRegistrationSpec struct {
	// Pod is the pod to list, in the registration's namespace.
	// +required
	Pod PodReference `json:"pod"`

	// ReleaseTarget is the release that the pod runs. Its name and releaseID are required.
	// +kubebuilder:validation:XValidation:rule=`has(self.name)`,message="name the application",fieldPath=".name",reason="FieldValueRequired"
	// +kubebuilder:validation:XValidation:rule=`has(self.releaseID)`,message="name the release that the pod runs",fieldPath=".releaseID",reason="FieldValueRequired"
	// +required
	ReleaseTarget ReleaseTarget `json:"releaseTarget"`

	Listing `json:",inline"`

	// Lifecycle starts a new lifecycle when it is raised, which is how a Terminated registration
	// registers again. A decrease is only recorded. Keep it out of manifests that are applied again.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=0
	// +optional
	Lifecycle int64 `json:"lifecycle,omitempty"`
}

// PodReference names a pod.
type PodReference struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +required
	Name string `json:"name"`

	// UID pins one incarnation of the pod. Without it, a new pod of the same name and revision is
	// registered too.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// Phase is where a registration stands in its lifecycle.
//
// +kubebuilder:validation:Enum=Waiting;Registered;Terminated
type Phase string

const (
	// PhaseWaiting has no lease, and registers by itself once the Ready condition's cause is gone.
	PhaseWaiting Phase = "Waiting"
	// PhaseRegistered holds a lease.
	PhaseRegistered Phase = "Registered"
	// PhaseTerminated lost its lease, and sends nothing until a new lifecycle starts.
	PhaseTerminated Phase = "Terminated"
)

// InstanceRegistrationStatus reports the lease, and holds all that the next leader needs to take it over.
type InstanceRegistrationStatus struct {
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ObservedLifecycle is the spec.lifecycle that the phase belongs to.
	// +optional
	ObservedLifecycle int64 `json:"observedLifecycle,omitempty"`

	// Recoveries counts the lifecycles that a policy's automatic recovery has started.
	// +optional
	Recoveries int64 `json:"recoveries,omitempty"`

	// Kept is true while KeepServing leaves the gate open without a lease. The entry is left in Nacos too,
	// unless instance is absent.
	// +optional
	Kept bool `json:"kept,omitempty"`

	// Pod is the incarnation that the phase speaks of.
	// +optional
	Pod BoundPod `json:"pod,omitzero"`

	// WarmUp is where the warm-up is timed from. It is absent without spec.warmUp.
	// +optional
	WarmUp *WarmUpStatus `json:"warmUp,omitempty"`

	// Instance is what Nacos holds or is about to be sent. It is stored before the first request, so
	// that the entry can be removed after the pod is gone.
	// +optional
	Instance *Instance `json:"instance,omitempty"`

	// Conditions are Ready, Listed and, while an edit is outstanding, UpToDate.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// BoundPod is one incarnation of a registration's pod.
type BoundPod struct {
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// Revision is the pod's revision hash. A later pod of the same name must have the same.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Leased is true once this pod has had a lease, and callers could see it. Until then the registration
	// neither opens the gate nor closes it.
	// +optional
	Leased bool `json:"leased,omitempty"`
}

// WarmUpStatus is the start of a warm-up. Its steps follow from that, and are not stored.
type WarmUpStatus struct {
	// Restarts names the run of the containers, by the sum of their restart counts.
	// +optional
	Restarts int32 `json:"restarts,omitempty"`

	// Since is when that run was first listed. It is absent until then.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
}

// Instance is an entry in Nacos.
type Instance struct {
	// Address is IP:port, with an IPv6 address in brackets.
	// +required
	Address string `json:"address"`

	// ServerURL is the Nacos that holds the entry. It follows edits to that cluster's members, and no others.
	// +required
	ServerURL string `json:"serverURL"`

	// Node is the node of the pod.
	// +optional
	Node string `json:"node,omitempty"`

	// Weight is the whole weight, even during a warm-up.
	// +required
	Weight float64 `json:"weight"`

	// +optional
	Metadata map[string]string `json:"metadata,omitempty"`

	// +optional
	RegisterSource string `json:"registerSource,omitempty"`

	// +optional
	Lease LeaseTimings `json:"lease,omitzero"`
}

// BoundTo returns the pod that the registration lists.
func (r *InstanceRegistration) BoundTo() PodReference { return r.Spec.Pod }

// Policy returns the name of the policy that made the registration, or "" for a hand-written one.
// The label alone is not enough, since people copy labels: the pod must also be the controlling owner.
func (r *InstanceRegistration) Policy() string {
	owner := metav1.GetControllerOfNoCopy(r)
	if owner == nil || owner.Kind != "Pod" || owner.UID != r.Spec.Pod.UID {
		return ""
	}
	return r.Labels[PolicyLabel]
}

// InstanceRegistrationList is a list of registrations.
//
// +kubebuilder:object:root=true
type InstanceRegistrationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []InstanceRegistration `json:"items"`
}
