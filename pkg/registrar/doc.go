// Package registrar is the contract between a program that knows when an instance can serve and a
// registry that lists it. It knows nothing of Kubernetes or of any one registry.
//
// An [InstanceRegistrar] turns a [Registration] into an [InstanceLease]. The lease is strict:
//
//   - Registering is one request, and so is each heartbeat.
//   - The first failed heartbeat ends the lease for good, with a typed [Error].
//   - A lease never retries, reconnects, moves to another server or counts an old success.
//   - Closing a lease sends at most one deregistration.
//
// So an open Done channel means that the registry took the latest heartbeat. What to do about a
// lost lease is the caller's decision: nothing registers again by itself.
//
// Package registrartest checks an adapter against these rules.
package registrar
