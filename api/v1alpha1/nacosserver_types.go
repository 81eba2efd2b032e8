package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NacosServer says where a Nacos is, how to log in, and who may publish there. It is cluster-scoped,
// so that only administrators choose addresses and credentials.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nacos
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="API",type=string,JSONPath=`.status.api`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Unhealthy",type=string,priority=1,JSONPath=`.status.members[?(@.healthy==false)].url`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NacosServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec NacosServerSpec `json:"spec"`
	// +optional
	Status NacosServerStatus `json:"status,omitzero"`
}

// NacosServerSpec describes the connection to one Nacos.
type NacosServerSpec struct {
	// URL is Nacos's HTTP address. With no scheme it is http (https if tls is set), and with no path /nacos.
	// It can also list the members of one cluster, as server-addr does. An edit that keeps at least one
	// member is the same server. After any other, a live lease keeps the URL that it was registered at.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^(\s*((?i:https?)://)?([A-Za-z0-9_]([A-Za-z0-9._-]*)|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9._~/-]*)?\s*([,;]\s*|$))+$')`,message="must be an address such as http://nacos.nacos:8848, or several with commas between them, with no query and no password (put credentials in auth.secretRef)"
	// +required
	URL string `json:"url"`

	// API is the HTTP API to speak. Auto takes V1 wherever it exists.
	// +kubebuilder:validation:Enum=Auto;V1;V3
	// +kubebuilder:default=Auto
	// +optional
	API string `json:"api,omitempty"`

	// Auth names a Secret with username and password, accessToken, or accessKey and secretKey.
	// +optional
	Auth *SecretSource `json:"auth,omitempty"`

	// TLS names a Secret with ca.crt, and with tls.crt and tls.key for mutual TLS.
	// +optional
	TLS *SecretSource `json:"tls,omitempty"`

	// Access says who may publish what; one matching rule is enough. Left out, every namespace may
	// publish anything. An empty list allows nothing.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Access []AccessRule `json:"access,omitzero"`

	// Routes shares the policies' routes with other clusters, through this server's configuration service.
	// +optional
	Routes *RouteSharing `json:"routes,omitempty"`
}

// SecretSource points to a Secret in the controller's namespace.
type SecretSource struct {
	// +required
	SecretRef SecretReference `json:"secretRef"`
}

// SecretReference names a Secret in the controller's namespace.
type SecretReference struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +required
	Name string `json:"name"`
}

// SecretName returns the Secret's name, or "" for a nil source.
func (s *SecretSource) SecretName() string {
	if s == nil {
		return ""
	}
	return s.SecretRef.Name
}

// AccessRule lets some Kubernetes namespaces publish some Nacos services. A list that is left out
// allows any name, and `*` in a name stands for any text.
type AccessRule struct {
	// NamespaceSelector picks Kubernetes namespaces by label. Left out, it picks all.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=64
	// +listType=atomic
	// +optional
	NacosNamespaces []string `json:"nacosNamespaces,omitzero"`
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=128
	// +listType=atomic
	// +optional
	Groups []string `json:"groups,omitzero"`
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=atomic
	// +optional
	Services []string `json:"services,omitzero"`
	// Addresses are the ranges, such as 10.8.0.0/16, that a pod's annotation nacos-registrar.dev/address may
	// name. Unlike the other lists, it allows nothing when it is left out.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:Format=cidr
	// +listType=atomic
	// +optional
	Addresses []string `json:"addresses,omitempty"`
}

// NacosServerStatus says whether the server answers, which API it speaks and whether the login works.
type NacosServerStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// API is the API in use, V1 or V3, once known.
	// +optional
	API string `json:"api,omitempty"`
	// Members has the health of each address in spec.url.
	// +listType=map
	// +listMapKey=url
	// +optional
	Members []MemberStatus `json:"members,omitempty"`
	// Controller describes the controller that wrote this status.
	// +optional
	Controller ControllerInfo `json:"controller,omitzero"`
	// Routes says how the sharing of routes goes.
	// +optional
	Routes *RouteSharingStatus `json:"routes,omitempty"`
	// Conditions are Ready, Reachable and Authenticated.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MemberStatus is the health of one member of a Nacos cluster.
type MemberStatus struct {
	// +required
	URL string `json:"url"`
	// Healthy is true while the member answers its probes, and so gets requests.
	// +required
	Healthy bool `json:"healthy"`
	// Message says why it is not healthy.
	// +optional
	Message string `json:"message,omitempty"`
}

// ControllerInfo lets tools find the controller without rights in its namespace.
type ControllerInfo struct {
	// +optional
	Version string `json:"version,omitempty"`
	// Namespace holds the controller's Secrets and its lock.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// LeaderElection is false when the controller runs without a lock.
	// +optional
	LeaderElection bool `json:"leaderElection,omitempty"`
}

// NacosServerList is a list of servers.
//
// +kubebuilder:object:root=true
type NacosServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []NacosServer `json:"items"`
}
