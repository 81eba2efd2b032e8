// Package lease holds every lease of the controller, and sends every registration and deregistration.
//
// A reconciler states a [Wish] for each registration and returns at once. The [Keeper] works toward it
// with at most one request in flight per registration, in queues of their own for each server, and
// reports a [State]. It reads and writes nothing in Kubernetes, so neither a slow API server nor a lapsed
// lock can delay a heartbeat.
//
// One mutex guards everything, and is never held across a request. decide.go has the rules,
// requests.go carries them out, and addresses.go keeps one holder per address.
package lease
