// Package controllers wires the reconcilers together. Each lives in a package of its own:
//
//   - policy makes a registration for each selected pod.
//   - registration turns a registration and its pod into a wish, and stores what came of it.
//   - lease holds the leases and talks to Nacos, over the connections that server keeps.
//   - gate turns registrations' status into a pod's readiness gate.
//   - audit reads Nacos back and sweeps it, guided by ledger.
//
// Every replica keeps its caches warm. Only the one that leader elects runs the reconcilers.
package controllers

// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=instanceregistrations,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=nacosservers;registrationpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=nacos-registrar.dev,resources=instanceregistrations/status;nacosservers/status;registrationpolicies/status,verbs=update
// +kubebuilder:rbac:groups="",resources=pods;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// +kubebuilder:rbac:namespace=nacos-registrar-system,groups="",resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:namespace=nacos-registrar-system,groups="",resources=configmaps,verbs=create
// +kubebuilder:rbac:namespace=nacos-registrar-system,groups="",resources=configmaps,resourceNames=nacos-registrar-ledger,verbs=get;update
// +kubebuilder:rbac:namespace=nacos-registrar-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=nacos-registrar-system,groups=coordination.k8s.io,resources=leases,resourceNames=nacos-registrar,verbs=get;update
