package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/ports"
)

// ManagerOptions describe a manager process.
type ManagerOptions struct {
	// Binary is the program to run. Left out, it is built from the checkout.
	Binary string
	// Kubeconfig defaults to the administrator's.
	Kubeconfig string
	// Namespace is the controller's own. It is created if need be.
	Namespace string
	// Args are further flags.
	Args []string
	// Log receives all that the process prints.
	Log io.Writer
}

// Manager is a running manager process.
type Manager struct {
	// HealthURL and MetricsURL are base addresses, with no path.
	HealthURL, MetricsURL string
	// Process takes signals.
	Process *os.Process

	cmd    *exec.Cmd
	exited chan struct{}
	err    error
}

// StartManager starts a manager and waits until its caches are complete. It may be a standby.
func (c *Cluster) StartManager(ctx context.Context, options ManagerOptions) (*Manager, error) {
	var err error
	if options.Binary == "" {
		if options.Binary, err = BuildManager(); err != nil {
			return nil, err
		}
	}
	if options.Kubeconfig == "" {
		options.Kubeconfig = c.Kubeconfig
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: options.Namespace}}
	if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, namespace)); err != nil {
		return nil, err
	}
	health, healthErr := FreeAddress()
	metrics, metricsErr := FreeAddress()
	if err := errors.Join(healthErr, metricsErr); err != nil {
		return nil, err
	}

	cmd := exec.Command(options.Binary, slices.Concat([]string{
		"--kubeconfig", options.Kubeconfig, "--namespace", options.Namespace,
		"--health-probe-bind-address", health, "--metrics-bind-address", metrics,
	}, options.Args)...)
	cmd.Stdout, cmd.Stderr = options.Log, options.Log
	manager := &Manager{HealthURL: "http://" + health, MetricsURL: "http://" + metrics, cmd: cmd}
	if err := manager.Restart(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(manager.exited)
	if err := Await(ctx, func() error { return manager.Probe(ctx, "/readyz") }); err != nil {
		manager.Kill()
		return nil, fmt.Errorf("the manager did not become ready: %w", errors.Join(err, manager.err))
	}
	return manager, nil
}

// Restart starts the process again after it has ended, and waits for nothing.
func (m *Manager) Restart() error {
	cmd := exec.Command(m.cmd.Path, m.cmd.Args[1:]...)
	cmd.Stdout, cmd.Stderr = m.cmd.Stdout, m.cmd.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	m.Process, m.exited = cmd.Process, exited
	go func() {
		m.err = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Probe returns nil when /healthz or /readyz is green.
func (m *Manager) Probe(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.HealthURL+path, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", path, response.Status)
	}
	return nil
}

// Stop sends SIGTERM and returns how the process ended.
func (m *Manager) Stop() error {
	_ = m.Process.Signal(syscall.SIGTERM) // It may have ended already.
	<-m.exited
	return m.err
}

// Kill sends SIGKILL and waits for the process to end.
func (m *Manager) Kill() {
	_ = m.Process.Kill() // It may have ended already.
	<-m.exited
}

// BuildManager builds cmd/manager, once per process, and returns the program's path.
var BuildManager = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(Root(), "bin", "test", "manager")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/manager")
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the manager: %w\n%s", err, output)
	}
	return binary, nil
})

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() (string, error) {
	port, err := ports.Free()
	return fmt.Sprint("127.0.0.1:", port), err
}
