// Package nacostest simulates the naming and configuration APIs of a Nacos server, for tests.
//
// A [Server] holds instances, expires them by a clock that can be replaced, demands a login if asked
// to, records requests, and fails on demand. It can behave as each [Flavour] of server, and is tested
// against exchanges recorded from the real ones.
//
// [Start] serves on loopback. [New] has no listener: its [Server.Transport] works in memory, and so
// inside a testing/synctest bubble.
//
// It is one node, has no gRPC, and never dials an instance: see [Server.SetProbeResult].
package nacostest
