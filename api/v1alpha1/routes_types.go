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
	// Matches select the requests for this route. One match is enough. Each match sets exactly one of prefix, exact
	// and regex. The default matches every request.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:default={{prefix: "/"}}
	// +listType=atomic
	// +optional
	Matches []RouteMatch `json:"matches,omitempty"`

	// Backends are the services that receive the requests. At least one must have a weight above 0.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=service
	// +required
	Backends []RouteBackend `json:"backends"`

	// Timeout is the longest time that a request may take. The maximum is 1h. If it is not set, the client uses its
	// own timeout.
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
	// Prefix matches the start of the path, such as /v2. It must be ASCII.
	// +optional
	Prefix RoutePath `json:"prefix,omitempty"`
	// Exact matches the whole path. It must be ASCII.
	// +optional
	Exact RoutePath `json:"exact,omitempty"`
	// Regex is a regular expression in RE2 syntax that must match the whole path. The condition RoutesPublished
	// reports an invalid expression.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Regex string `json:"regex,omitempty"`

	// Headers lists headers that the request must all have.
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
	// Name is the name of the header.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_.-]+$')`,message="must be the name of a header, of letters, digits and _ . -"
	// +required
	Name string `json:"name"`
	// Value is the exact value that the header must have, in printable ASCII.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[ -~]+$')`,message="must be printable ASCII, and not empty"
	// +required
	Value string `json:"value"`
}

// RouteBackend is a service that takes a share of a route's requests.
type RouteBackend struct {
	// Service is a Nacos service whose pods are in the same Kubernetes namespace as the policy.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[^\pZ\pC\p{Han}]+$') && !self.contains('@@')`,message="must be the name of a Nacos service, with no group, spaces or Chinese characters"
	// +required
	Service string `json:"service"`
	// Weight is the share of requests for this backend, relative to the sum of the weights in the route.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +kubebuilder:default=1
	// +optional
	Weight *int32 `json:"weight,omitempty"`
}

// RouteSharing publishes this cluster's routes in Nacos, and reads those of other clusters.
type RouteSharing struct {
	// Peers lists the installation IDs of the clusters whose routes this cluster serves. The list may include the ID
	// of this cluster, so all clusters can use the same list.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:XValidation:rule=`self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')`,message="must be an installation ID: copy status.routes.origin from the other cluster's NacosServer"
	// +listType=set
	// +optional
	Peers []string `json:"peers,omitempty"`

	// MeshDomain is the last part of the name that clients use for a backend: SERVICE.NAMESPACE.MESH-DOMAIN.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')`,message="must be a domain name in lower case, such as aether.internal"
	// +kubebuilder:default="aether.internal"
	// +optional
	MeshDomain string `json:"meshDomain,omitempty"`

	// Namespace is the ID of the Nacos namespace that stores the routes. All peers must use the same one.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9_-]+$')`,message="must be the ID of a Nacos namespace, of letters, digits, _ and -: write public for the default one"
	// +kubebuilder:default=public
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// RouteSharingStatus is the leader's view. The server's RoutesPublished condition covers this cluster's own routes.
type RouteSharingStatus struct {
	// Origin is the installation ID of this cluster. Other clusters put it in their list of peers.
	// +optional
	Origin string `json:"origin,omitempty"`
	// PublishedIn is the Nacos namespace that stores the routes of this cluster. It stays set until the routes are
	// removed.
	// +optional
	PublishedIn string `json:"publishedIn,omitempty"`
	// Peers reports the last read of the routes of each peer.
	// +listType=map
	// +listMapKey=id
	// +optional
	Peers []PeerStatus `json:"peers,omitempty"`
}

// PeerStatus says when a peer's routes were last read, or why they were not.
type PeerStatus struct {
	// ID is the installation ID of the peer.
	// +required
	ID string `json:"id"`
	// Reason is Read, Absent, NotRead, Malformed, TooLarge or UnknownFormat.
	// +required
	Reason string `json:"reason"`
	// Message explains the reason.
	// +optional
	Message string `json:"message,omitempty"`
	// LastReadTime is the time of the last successful read. While reads succeed, it is updated once a minute.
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
