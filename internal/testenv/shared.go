package testenv

import (
	"sync"
	"testing"
)

// Shared is one cluster for a package's tests, started by the first that asks. A package with fuzz
// targets needs that: each fuzz worker runs TestMain and may be killed, which would orphan a cluster.
type Shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Get returns the cluster, or fails the test.
func (s *Shared) Get(tb testing.TB) *Cluster {
	tb.Helper()
	s.once.Do(func() { s.cluster, s.err = StartCluster() })
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.cluster
}

// Stop stops the cluster, if it was started. Call it after the last test.
func (s *Shared) Stop() {
	if s.cluster != nil {
		_ = s.cluster.Stop() // The results are in.
	}
}
