// Package rig is what the benchmark and the soak share: an API server, real manager processes, and a
// fleet of pods for which it plays the kubelet. It reads /proc, and so needs Linux.
package rig

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

const managerUser = "manager"

// Rig is a running cluster.
type Rig struct {
	*testenv.Cluster
	// Writes follows what the managers write to the API server.
	Writes *Writes

	binary, results, scratch string
	replicas                 []*Replica
	programs                 []*Program
}

// Start starts a cluster for the manager program at binary. Logs and profiles go to the folder results.
func Start(binary, results string) (*Rig, error) {
	if _, err := os.Stat(binary); err != nil {
		return nil, fmt.Errorf("there is no manager to run; make build makes one: %w", err)
	}
	if _, err := procfs.Self(); err != nil {
		return nil, fmt.Errorf("measuring a process needs Linux's /proc: %w", err)
	}
	if err := os.MkdirAll(results, 0o755); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "nacos-registrar-rig-")
	if err != nil {
		return nil, err
	}
	r := &Rig{binary: binary, results: results, scratch: scratch}
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) start() (err error) {
	if r.Writes, err = newWrites(r.scratch); err != nil {
		return err
	}
	if r.Cluster, err = testenv.StartCluster(r.Writes.audit); err != nil {
		return err
	}
	user, err := r.Env.AddUser(envtest.User{Name: managerUser, Groups: []string{"system:masters"}}, nil)
	if err != nil {
		return err
	}
	kubeconfig, err := user.KubeConfig()
	if err != nil {
		return err
	}
	return os.WriteFile(r.CountedKubeconfig(), kubeconfig, 0o600)
}

// CountedKubeconfig is the file of the user whose [Writes] are counted.
func (r *Rig) CountedKubeconfig() string { return filepath.Join(r.scratch, "kubeconfig") }

// Close stops every process.
func (r *Rig) Close() (err error) {
	for _, replica := range r.replicas {
		replica.Kill()
	}
	for _, program := range r.programs {
		program.Kill()
	}
	if r.Cluster != nil {
		err = r.Stop()
	}
	return errors.Join(err, os.RemoveAll(r.scratch))
}

// Machine describes where the figures were taken.
func Machine() string {
	model := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if processors, _ := proc.CPUInfo(); len(processors) > 0 && processors[0].ModelName != "" {
			model = processors[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores (%s), %s", runtime.NumCPU(), model, runtime.Version())
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Each calls do for 0 to n-1, so many at a time, and logs its progress.
func Each(ctx context.Context, what string, n, workers int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	var done atomic.Int64
	progress := time.Tick(15 * time.Second)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error {
			defer done.Add(1)
			return do(ctx, i)
		})
		select {
		case <-progress:
			log.Printf("  %s: %d of %d", what, done.Load(), n)
		default:
		}
	}
	interrupted := context.Cause(ctx)
	if err := group.Wait(); err != nil {
		return err
	}
	return interrupted
}
