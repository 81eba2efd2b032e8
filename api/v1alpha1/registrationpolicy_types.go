package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RegistrationPolicy makes one InstanceRegistration for each pod that it selects in its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rpol,categories=nacos
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule=`size(self.metadata.name) <= 63`,message="metadata.name must be at most 63 characters, because it becomes a label"
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.template.nacos.service`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.matched`
// +kubebuilder:printcolumn:name="Registered",type=integer,JSONPath=`.status.registered`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Terminated",type=integer,JSONPath=`.status.terminated`
// +kubebuilder:printcolumn:name="Ungated",type=integer,JSONPath=`.status.withoutGate`
// +kubebuilder:printcolumn:name="Protected",type=string,JSONPath=`.status.conditions[?(@.type=="Protected")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Recovery",type=string,priority=1,JSONPath=`.spec.recovery`
// +kubebuilder:printcolumn:name="Self-Registered",type=integer,priority=1,JSONPath=`.status.selfRegistered`
// +kubebuilder:printcolumn:name="Protected-Reason",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Protected")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type RegistrationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec RegistrationPolicySpec `json:"spec"`
	// +optional
	Status RegistrationPolicyStatus `json:"status,omitzero"`
}

// RegistrationPolicySpec selects pods and says how each is registered.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.selfRegistration) || self.selfRegistration != 'Supervise' || !has(self.template.mode) || self.template.mode == 'Ephemeral'`,message="must be Ephemeral under selfRegistration Supervise: remove it",fieldPath=".template.mode"
// +kubebuilder:validation:XValidation:rule=`!has(self.selfRegistration) || self.selfRegistration != 'Supervise' || self.template.endpoint.address == 'PodIP'`,message="must be PodIP under selfRegistration Supervise, which finds entries by the pod's IP: remove it, or use Replace",fieldPath=".template.endpoint.address"
type RegistrationPolicySpec struct {
	// Selector picks pods by label. It has at most 32 labels and 32 expressions, each with at most 256 values.
	// +kubebuilder:validation:XValidation:rule=`(oldSelf.hasValue() && oldSelf.value() == self) || ((!has(self.matchLabels) || size(self.matchLabels) <= 32) && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 32 && self.matchExpressions.all(e, !has(e.values) || size(e.values) <= 256))))`,optionalOldSelf=true,message="must have at most 32 matchLabels and 32 matchExpressions, each with at most 256 values: give the pods one label to select them by"
	// +kubebuilder:validation:XValidation:rule=`(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)`,message="must not be empty, which would select every pod: set matchLabels or matchExpressions"
	// +required
	Selector metav1.LabelSelector `json:"selector"`

	// Template is each registration's spec. Edits to endpoint, releaseTarget, nacos and mode reach
	// new pods only; the rest reach existing registrations in place.
	// +required
	Template RegistrationTemplate `json:"template"`

	// MetadataFrom copies labels and annotations into metadata, over the template's own.
	// A source that a pod lacks is left out.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=key
	// +optional
	MetadataFrom []MetadataSource `json:"metadataFrom,omitempty"`

	// Routes say where the watch stream's clients send requests for the policy's service.
	// +optional
	Routes Routes `json:"routes,omitempty"`

	// Drain is the preStop sleep that the webhook gives new pods, so that they serve until consumers'
	// caches have dropped them. It is rounded up to whole seconds, and 0s turns it off.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$`
	// +kubebuilder:validation:XValidation:rule=`duration(self) <= duration('1h')`,message="must be at most 1h"
	// +kubebuilder:default="45s"
	// +optional
	Drain *metav1.Duration `json:"drain,omitempty"`

	// Recovery says who starts a new lifecycle after a lease ends: a person (Manual), or the
	// controller as soon as Nacos answers (Automatic). It has no default, because it is a real choice.
	// +required
	Recovery Recovery `json:"recovery"`

	// SelfRegistration says what to do about an app that registers itself.
	// +kubebuilder:default=None
	// +optional
	SelfRegistration SelfRegistration `json:"selfRegistration,omitempty"`
}

// SelfRegistration says what a policy does about an app that registers itself.
//
// +kubebuilder:validation:Enum=None;Replace;Restore;Supervise
type SelfRegistration string

const (
	// SelfRegistrationNone is for an app that does not register itself.
	SelfRegistrationNone SelfRegistration = "None"
	// SelfRegistrationReplace turns Spring Cloud Alibaba's own registration off in new pods, and registers
	// those. Other pods go on registering themselves.
	SelfRegistrationReplace SelfRegistration = "Replace"
	// SelfRegistrationRestore leaves new pods alone, and registers those that Replace changed until they are gone.
	SelfRegistrationRestore SelfRegistration = "Restore"
	// SelfRegistrationSupervise lets the app register itself, and hides its entries while its pod cannot serve.
	SelfRegistrationSupervise SelfRegistration = "Supervise"
)

// RegistersItself reports whether a pod is left to register itself, unsupervised, unless the webhook has turned that off.
func (s SelfRegistration) RegistersItself() bool {
	return s == SelfRegistrationReplace || s == SelfRegistrationRestore
}

// RegisterSourceSpringCloud is the registerSource of a Spring Cloud Alibaba provider.
const RegisterSourceSpringCloud = "SPRING_CLOUD"

// RegistrationTemplate is a registration's spec without pod and lifecycle.
type RegistrationTemplate struct {
	// ReleaseTarget is filled in from the service and the pod wherever it is left out.
	// +optional
	ReleaseTarget ReleaseTarget `json:"releaseTarget,omitzero"`

	Listing `json:",inline"`
}

// MetadataSource fills one metadata key from the pod or its node.
//
// +kubebuilder:validation:XValidation:rule=`[has(self.label), has(self.annotation), has(self.nodeLabel)].filter(set, set).size() == 1`,message="set exactly one of label, annotation and nodeLabel"
type MetadataSource struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self != 'preserved.register.source'`,message="cannot be copied from a pod: set spec.template.registerSource"
	// +kubebuilder:validation:XValidation:rule=`(!self.startsWith('preserved.') || self == 'preserved.register.source') && !self.startsWith('nacos-registrar.dev/') && !(self in ['nekiro.instanceId', 'enableClientBeat', 'customInstanceId', 'publishInstanceWeight', 'publishInstanceEnable', 'nacos.weight', 'nacos.healthy', 'nacos.cluster', 'nacos.instanceId'])`,message="is reserved by Nacos, its consumers or the controller: choose another key"
	// +required
	Key string `json:"key"`

	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +optional
	Label string `json:"label,omitempty"`

	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +optional
	Annotation string `json:"annotation,omitempty"`

	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +optional
	NodeLabel string `json:"nodeLabel,omitempty"`
}

// Recovery says who starts a new lifecycle after a lease ends.
//
// +kubebuilder:validation:Enum=Manual;Automatic
type Recovery string

// The kinds of recovery.
const (
	RecoveryManual    Recovery = "Manual"
	RecoveryAutomatic Recovery = "Automatic"
)

// RegistrationPolicyStatus counts the selected pods that are neither finished nor being deleted.
type RegistrationPolicyStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Matched is the sum of Registered, Waiting, Terminated and SelfRegistered.
	// +optional
	Matched int32 `json:"matched"`
	// Registered also counts the supervised pods that are shown.
	// +optional
	Registered int32 `json:"registered"`
	// +optional
	Waiting int32 `json:"waiting"`
	// +optional
	Terminated int32 `json:"terminated"`
	// SelfRegistered counts the pods that still register themselves, under Replace or Restore.
	// +optional
	SelfRegistered int32 `json:"selfRegistered"`
	// WithoutGate counts the other pods that lack the readiness gate. They are registered all the same,
	// but a rollout does not wait for them.
	// +optional
	WithoutGate int32 `json:"withoutGate"`
	// SupervisedEntries are what the pods register, under Supervise. A new pod's are hidden before
	// it has registered them.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	SupervisedEntries []EntryName `json:"supervisedEntries,omitempty"`
	// Conditions are Ready, Protected, Gated and, under Replace, TargetVerified.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RegistrationPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type RegistrationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []RegistrationPolicy `json:"items"`
}
