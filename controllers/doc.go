// Package controllers has the reconcilers, each in a file named after its kind:
//
//   - [RegistrationPolicyReconciler] makes an InstanceRegistration for each selected pod.
//   - [InstanceRegistrationReconciler] owns one lease for each of those, and stores how it stands.
//   - [ReadinessGateReconciler] turns that status into the pod's readiness gate.
//   - [NacosServerReconciler] keeps the connections to Nacos.
//
// Their rules are pure functions in internal/lifecycle, and the packages below this one serve them.
// Every replica keeps its caches warm. Only the one that holds the lock reconciles.
package controllers
