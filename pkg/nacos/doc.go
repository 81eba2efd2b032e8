// Package nacos keeps the contract of package registrar against Nacos, over its HTTP APIs v1 and v3.
//
// A [Client] is the connection to one server: it finds the API, logs in and renews the token for all
// of its leases. A [Registrar] binds a client to one service and makes each [Lease].
//
// Heartbeats are light: they name the instance and cannot re-create it. A full heartbeat would hide
// the loss of an instance, and a late one would undo a deregistration.
//
// Every request has a deadline and every reply a size cap. No request is sent twice, no redirect is
// followed, and proxy environment variables are ignored. Errors are [registrar.Error] values that
// hold neither a secret nor any text of a reply.
//
// Package nacostest simulates a server for tests.
package nacos
