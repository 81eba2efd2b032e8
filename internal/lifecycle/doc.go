// Package lifecycle holds the controller's rules as pure functions. It does no I/O and reads no clock, so
// the controller and kubectl nacos explain can share it, and each rule has a table test.
//
//   - [NewPlan] says what Kubernetes wants of a registration.
//   - [Decide] says what to do about it in Nacos, and what the status should say.
//   - [Gate] turns the stored statuses into the pod's readiness gate.
package lifecycle
