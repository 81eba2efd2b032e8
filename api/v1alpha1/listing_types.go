package v1alpha1

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Listing says which port is listed where, and how. Registrations and policy templates share it.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.warmUp) || !has(self.endpoint.service) || duration(self.warmUp) == duration('0s')`,message="needs an address of the pod's own, since pods that share one have one weight: remove it, or use endpoint.address HostPort",fieldPath=".warmUp"
type Listing struct {
	// Endpoint picks the pod's port and address.
	// +required
	Endpoint Endpoint `json:"endpoint"`

	// Nacos says where the endpoint is listed.
	// +required
	Nacos NacosTarget `json:"nacos"`

	// Mode is Ephemeral (AP: expires without heartbeats) or Persistent (CP: stays until removed).
	// +kubebuilder:default=Ephemeral
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// Weight is the instance's share of traffic, for consumers that honour it.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:default=1
	// +optional
	Weight *float64 `json:"weight,omitempty"`

	// WarmUp raises the weight from a tenth to the whole over this time, in at most ten steps. It starts
	// when a run of the pod's containers is first listed. Left out, or 0s, there is no warm-up.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$`
	// +kubebuilder:validation:XValidation:rule=`duration(self) <= duration('1h')`,message="must be at most 1h"
	// +optional
	WarmUp *metav1.Duration `json:"warmUp,omitempty"`

	// Metadata is published with the instance: at most 700 characters, keys and values together.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule=`self.map(k, size(k) + size(self[k])).sum() <= 700`,message="keys and values must not exceed 700 characters together"
	// +kubebuilder:validation:XValidation:rule=`!('preserved.register.source' in self)`,message="remove preserved.register.source, and give its value in the field registerSource"
	// +kubebuilder:validation:XValidation:rule=`self.all(k, k != '' && (!k.startsWith('preserved.') || k == 'preserved.register.source') && !k.startsWith('nacos-registrar.dev/') && !(k in ['nekiro.instanceId', 'enableClientBeat', 'customInstanceId', 'publishInstanceWeight', 'publishInstanceEnable', 'nacos.weight', 'nacos.healthy', 'nacos.cluster', 'nacos.instanceId']))`,message="remove the empty or reserved key: preserved.* (use lease), nacos-registrar.dev/*, nekiro.instanceId, enableClientBeat, customInstanceId, publishInstanceWeight, publishInstanceEnable, nacos.weight, nacos.healthy, nacos.cluster, nacos.instanceId"
	// +optional
	Metadata map[string]string `json:"metadata,omitempty"`

	// RegisterSource is published as preserved.register.source. Dubbo callers find a Spring provider only
	// if it is SPRING_CLOUD, which is the default under selfRegistration Replace and Restore.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_.-]+$`
	// +optional
	RegisterSource string `json:"registerSource,omitempty"`

	// IgnoreReadinessGates names other readiness gates that do not decide whether the pod serves. The pod is
	// listed only while all the rest are True.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=317
	// +listType=set
	// +optional
	IgnoreReadinessGates []string `json:"ignoreReadinessGates,omitempty"`

	// Lease holds the heartbeat timings.
	// +kubebuilder:validation:XValidation:rule=`duration(self.heartbeatInterval) >= duration('1s')`,message="must be at least 1s",fieldPath=".heartbeatInterval"
	// +kubebuilder:validation:XValidation:rule=`duration(self.heartbeatInterval) + duration('1ms') <= duration(self.heartbeatTimeout)`,message="must be below heartbeatTimeout (default 30s)",fieldPath=".heartbeatInterval"
	// +kubebuilder:validation:XValidation:rule=`duration(self.heartbeatTimeout) <= duration(self.deleteTimeout)`,message="must not exceed deleteTimeout (default 60s)",fieldPath=".heartbeatTimeout"
	// +kubebuilder:validation:XValidation:rule=`duration(self.deleteTimeout) <= duration('180s')`,message="must be at most 180s, after which Nacos drops any silent instance",fieldPath=".deleteTimeout"
	// +kubebuilder:default={heartbeatInterval: "5s", heartbeatTimeout: "30s", deleteTimeout: "60s"}
	// +optional
	Lease LeaseTimings `json:"lease,omitzero"`

	// OnLeaseLoss says what a failure of Nacos does to an open gate.
	// +kubebuilder:default=MarkUnready
	// +optional
	OnLeaseLoss LeaseLossAction `json:"onLeaseLoss,omitempty"`

	// Suspend takes the endpoint out of Nacos, and closes the gate, while it is true.
	// +kubebuilder:default=false
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// WarmUpPeriod returns the length of the warm-up, which is zero if there is none.
func (l *Listing) WarmUpPeriod() time.Duration { return durationOf(l.WarmUp) }

// Endpoint picks a port of the pod, and the address at which callers reach it.
//
// +kubebuilder:validation:XValidation:rule=`has(self.service) || !(self.address in ['NodePort', 'LoadBalancer'])`,message="name the Kubernetes Service whose address is listed",fieldPath=".service",reason="FieldValueRequired"
// +kubebuilder:validation:XValidation:rule=`!has(self.service) || self.address in ['NodePort', 'LoadBalancer']`,message="names a Kubernetes Service: set address to NodePort or LoadBalancer, or put the Nacos service in nacos.service",fieldPath=".service"
type Endpoint struct {
	// Port is a container port's name, or a number.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? (self >= 1 && self <= 65535) : (self.matches('^[0-9]+$') ? (int(self) >= 1 && int(self) <= 65535) : self.matches('^[a-z0-9]+(-[a-z0-9]+)*$'))`,message="must be a number from 1 to 65535, or a container port's name such as http"
	// +required
	Port intstr.IntOrString `json:"port"`

	// IPFamily picks one of a dual-stack pod's addresses.
	// +kubebuilder:validation:Enum=IPv4;IPv6
	// +kubebuilder:default=IPv4
	// +optional
	IPFamily corev1.IPFamily `json:"ipFamily,omitempty"`

	// Address says what is listed: PodIP; the node's IP with the port's HostPort; the NodePort or LoadBalancer
	// of a Service; or the pod's Annotation nacos-registrar.dev/address.
	// +kubebuilder:default=PodIP
	// +optional
	Address AddressSource `json:"address,omitempty"`

	// Service is the Kubernetes Service for NodePort and LoadBalancer. It must select the pod.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Service string `json:"service,omitempty"`

	// BracketIPv6 lists an IPv6 address as [fd00::1], which Spring Cloud callers need and NeKiro refuses.
	// The default is false, and true under selfRegistration Replace and Restore.
	// +optional
	BracketIPv6 *bool `json:"bracketIPv6,omitempty"`
}

// Source returns the address's source, with its default.
func (e Endpoint) Source() AddressSource { return cmp.Or(e.Address, AddressPodIP) }

// Shared reports whether the address is a Service's, which the pods behind it share.
func (e Endpoint) Shared() bool {
	return e.Address == AddressNodePort || e.Address == AddressLoadBalancer
}

// Bracketed reports whether the address is listed in brackets.
func (e Endpoint) Bracketed() bool {
	return e.IPFamily == corev1.IPv6Protocol && e.BracketIPv6 != nil && *e.BracketIPv6
}

// Means reports whether two endpoints give the same entry, however their defaults are written.
func (e Endpoint) Means(other Endpoint) bool {
	return e.Port == other.Port && e.IPFamily == other.IPFamily && e.Source() == other.Source() &&
		e.Service == other.Service && e.Bracketed() == other.Bracketed()
}

// AddressSource says where a listed address comes from.
//
// +kubebuilder:validation:Enum=PodIP;HostPort;NodePort;LoadBalancer;Annotation
type AddressSource string

// The sources of an address.
const (
	AddressPodIP          AddressSource = "PodIP"
	AddressHostPort       AddressSource = "HostPort"
	AddressNodePort       AddressSource = "NodePort"
	AddressLoadBalancer   AddressSource = "LoadBalancer"
	AddressFromAnnotation AddressSource = "Annotation"
)

// NacosTarget names one cluster of one Nacos service.
type NacosTarget struct {
	// Server names a NacosServer.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')`,message="must be the name of a NacosServer, such as default, and not an address: see kubectl get nacosservers"
	// +kubebuilder:default="default"
	// +optional
	Server string `json:"server,omitempty"`

	// Namespace is the ID of a Nacos namespace, not its display name.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self != ''`,message="must not be empty: write public for the default namespace, or leave the field out"
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_-]*$')`,message="must be the ID of the namespace, of letters, digits, _ and -: copy the ID from the Nacos console, not the name"
	// +kubebuilder:default=public
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_:.-]+$')`,message="must be letters, digits and _ : . -: write DEFAULT_GROUP for the default group, or leave the field out"
	// +kubebuilder:default=DEFAULT_GROUP
	// +optional
	Group string `json:"group,omitempty"`

	// Service is the name that consumers look up.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`!self.contains('@@') && !self.startsWith('@')`,message="must not hold @@ or begin with @: set nacos.group instead"
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[^\pZ\pC\p{Han}]+$')`,message="must not be empty, and Nacos refuses spaces and Chinese characters in it"
	// +required
	Service string `json:"service"`

	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9-]+$')`,message="must be letters, digits and -: write DEFAULT for the default cluster, or leave the field out"
	// +kubebuilder:default=DEFAULT
	// +optional
	Cluster string `json:"cluster,omitempty"`
}

// Mode is the kind of Nacos instance.
//
// +kubebuilder:validation:Enum=Ephemeral;Persistent
type Mode string

// The modes.
const (
	ModeEphemeral  Mode = "Ephemeral"
	ModePersistent Mode = "Persistent"
)

// LeaseLossAction says what a failure of Nacos does to an open gate.
//
// +kubebuilder:validation:Enum=MarkUnready;KeepServing
type LeaseLossAction string

const (
	// MarkUnready closes the gate and deregisters.
	MarkUnready LeaseLossAction = "MarkUnready"
	// KeepServing leaves the gate open and the entry in Nacos. A loss of access removes only the entry.
	KeepServing LeaseLossAction = "KeepServing"
)

// LeaseTimings are durations such as 5s, 5000ms or 1m30s.
type LeaseTimings struct {
	// HeartbeatInterval is the time between heartbeats.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$`
	// +kubebuilder:default="5s"
	// +optional
	HeartbeatInterval *metav1.Duration `json:"heartbeatInterval,omitempty"`

	// HeartbeatTimeout is the silence after which Nacos marks the instance unhealthy.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$`
	// +kubebuilder:default="30s"
	// +optional
	HeartbeatTimeout *metav1.Duration `json:"heartbeatTimeout,omitempty"`

	// DeleteTimeout is the silence after which Nacos removes the instance.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}(\.[0-9]+)?(ms|s|m))+$`
	// +kubebuilder:default="60s"
	// +optional
	DeleteTimeout *metav1.Duration `json:"deleteTimeout,omitempty"`
}

// Durations returns the three timings. One that the API server has not defaulted is zero.
func (t LeaseTimings) Durations() (interval, timeout, deleteAfter time.Duration) {
	return durationOf(t.HeartbeatInterval), durationOf(t.HeartbeatTimeout), durationOf(t.DeleteTimeout)
}

func durationOf(d *metav1.Duration) time.Duration {
	if d == nil {
		return 0
	}
	return d.Duration
}

// ReleaseTarget names the exact release behind an endpoint. It is compared byte for byte, and is
// never published to Nacos.
type ReleaseTarget struct {
	// Name is the application or agent. A policy defaults it to the Nacos service.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Name string `json:"name,omitempty"`

	// ReleaseID must equal the pod's nacos-registrar.dev/release-id annotation, if it has one. A policy
	// defaults it to that annotation, else to the pod's revision hash, else to its UID.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ReleaseID string `json:"releaseID,omitempty"`

	// +kubebuilder:validation:MaxLength=128
	// +optional
	Version string `json:"version,omitempty"`

	// Digest is 64 lower-case hexadecimal digits, with no sha256: in front.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	// +optional
	Digest string `json:"digest,omitempty"`

	// Endpoint is the release's canonical URL.
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	Endpoint string `json:"endpoint,omitempty"`

	// Audience is the origin of that URL.
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	Audience string `json:"audience,omitempty"`
}
