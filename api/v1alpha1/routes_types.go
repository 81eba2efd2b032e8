package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Routes are the routes of one service.
//
// +kubebuilder:validation:MaxItems=16
// +listType=atomic
type Routes []Route

// Route sends the requests that match to weighted backends.
//
// +kubebuilder:validation:XValidation:rule=`self.backends.exists(b, b.weight > 0)`,message="give at least one backend a weight above 0"
type Route struct {
	// Matches pick requests; one match is enough. Left out, the route takes every request.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:default={{prefix: "/"}}
	// +listType=atomic
	// +optional
	Matches []RouteMatch `json:"matches,omitempty"`

	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=service
	// +required
	Backends []RouteBackend `json:"backends"`

	// Timeout bounds each request. Left out, the client's own applies.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$`
	// +kubebuilder:validation:XValidation:rule=`duration(self) <= duration('1h')`,message="must be at most 1h"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// RouteMatch picks the requests that have its path and all of its headers.
//
// +kubebuilder:validation:XValidation:rule=`[has(self.prefix), has(self.exact), has(self.regex)].filter(set, set).size() == 1`,message="set exactly one of prefix, exact and regex: the prefix / matches every path"
type RouteMatch struct {
	// +optional
	Prefix RoutePath `json:"prefix,omitempty"`
	// +optional
	Exact RoutePath `json:"exact,omitempty"`
	// Regex is in RE2's syntax, and must match the whole path. Status reports one that RE2 refuses.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Regex string `json:"regex,omitempty"`

	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=name
	// +optional
	Headers []HeaderMatch `json:"headers,omitempty"`
}

// RoutePath is the path of a URL, or its first segments.
//
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:XValidation:rule=`self.matches('^/[!-~]*$') && !self.matches('[?#]|//')`,message="must be a path such as /v2, with no ?, # or //: write a space or a character beyond ASCII as %XX"
type RoutePath string

// HeaderMatch picks the requests in which a header has exactly this value.
type HeaderMatch struct {
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_.-]+$')`,message="must be the name of a header, of letters, digits and _ . -"
	// +required
	Name string `json:"name"`
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[ -~]+$')`,message="must be printable ASCII, and not empty"
	// +required
	Value string `json:"value"`
}

// RouteBackend is a service that takes a share of a route's requests.
type RouteBackend struct {
	// Service is a Nacos service that is listed from the policy's own Kubernetes namespace.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[^\pZ\pC\p{Han}]+$') && !self.contains('@@')`,message="must be the name of a Nacos service, with no group, spaces or Chinese characters"
	// +required
	Service string `json:"service"`
	// Weight is the backend's share, against the sum of the route's weights.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +kubebuilder:default=1
	// +optional
	Weight *int32 `json:"weight,omitempty"`
}

// RouteSharing publishes this cluster's routes in Nacos, and reads those of other clusters.
type RouteSharing struct {
	// Peers are the installation IDs of the clusters whose routes are served here. This cluster's own
	// may be among them, so that all clusters can have the same list.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:XValidation:rule=`self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')`,message="must be an installation ID: copy status.routes.origin from the other cluster's NacosServer"
	// +listType=set
	// +optional
	Peers []string `json:"peers,omitempty"`

	// MeshDomain ends the name by which clients know a backend: SERVICE.NAMESPACE.MESH-DOMAIN.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')`,message="must be a domain name in lower case, such as aether.internal"
	// +kubebuilder:default="aether.internal"
	// +optional
	MeshDomain string `json:"meshDomain,omitempty"`

	// Namespace is the ID of the Nacos namespace that holds the routes. All peers must name the same.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_-]+$')`,message="must be the ID of a Nacos namespace, of letters, digits, _ and -: write public for the default one"
	// +kubebuilder:default=public
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// RouteSharingStatus is the leader's view. The server's RoutesPublished condition covers this cluster's own routes.
type RouteSharingStatus struct {
	// Origin is this cluster's installation ID, which other clusters list among their peers.
	// +optional
	Origin string `json:"origin,omitempty"`
	// PublishedIn is the Nacos namespace that holds this cluster's routes. It stays until they have been removed.
	// +optional
	PublishedIn string `json:"publishedIn,omitempty"`
	// +listType=map
	// +listMapKey=id
	// +optional
	Peers []PeerStatus `json:"peers,omitempty"`
}

// PeerStatus says when a peer's routes were last read, or why they were not.
type PeerStatus struct {
	// +required
	ID string `json:"id"`
	// Reason is Read, Absent, NotRead, Malformed, TooLarge or UnknownFormat.
	// +required
	Reason string `json:"reason"`
	// +optional
	Message string `json:"message,omitempty"`
	// LastReadTime is the time of the last good read. While reads succeed, it is stored once a minute.
	// +optional
	LastReadTime *metav1.Time `json:"lastReadTime,omitempty"`
}

// ConditionRoutesPublished is True on a policy while Nacos holds its routes, and on a server while it holds
// the cluster's. It is absent where spec.routes is.
const ConditionRoutesPublished = "RoutesPublished"

// Reasons of the RoutesPublished condition, which also uses ReasonAccessDenied.
const (
	ReasonPublished     = "Published"
	ReasonNotPublished  = "NotPublished"
	ReasonNotRemoved    = "NotRemoved"
	ReasonRoutesOff     = "RoutesOff"
	ReasonRouteConflict = "RouteConflict"
	ReasonInvalidRoute  = "InvalidRoute"
	ReasonNoRoom        = "NoRoom"
)

// Reasons of a peer. With any but the first two, its last good routes are served.
const (
	PeerRead          = "Read"
	PeerAbsent        = "Absent"
	PeerNotRead       = "NotRead"
	PeerMalformed     = "Malformed"
	PeerTooLarge      = "TooLarge"
	PeerUnknownFormat = "UnknownFormat"
)
