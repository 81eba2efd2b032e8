// Package watch serves the listed endpoints as the gRPC service aether.registrar.v1.
//
// The informer's events go to a hub, which under one lock updates the snapshot and queues the
// resulting batch for the watchers that it concerns. Each watcher sends from its own queue, so
// nothing that holds the lock waits for the network. docs/watch.md states the guarantees.
package watch
