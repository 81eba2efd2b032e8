package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

type story struct {
	cluster  *testenv.Cluster
	registry *registry
	kubelet  *kubelet
}

func (s *story) tell(ctx context.Context) error {
	for i, step := range []struct {
		title string
		act   func(context.Context) error
		then  scene
	}{
		{"The pod starts. Its port is open, but it is not ready, so Nacos does not list it.", s.apply,
			scene{phase: v1alpha1.PhaseWaiting, reason: v1alpha1.ReasonContainersNotReady}},
		{"Its readiness probe passes. It is registered, and only then does its gate open.", s.warmUp,
			scene{phase: v1alpha1.PhaseRegistered, listed: true}},
		{"Its lease is lost. The gate closes, and stays closed although Nacos is up: nothing retries.", s.loseLease,
			scene{phase: v1alpha1.PhaseTerminated}},
		{"A person asks why, and starts a new lifecycle, which raises spec.lifecycle.", s.recover,
			scene{phase: v1alpha1.PhaseRegistered, listed: true}},
		{"The pod is deleted, and leaves Nacos at once.", s.deletePod,
			scene{phase: v1alpha1.PhaseWaiting, reason: v1alpha1.ReasonPodNotFound, podGone: true}},
	} {
		fmt.Printf("\n== %d. %s\n", i+1, step.title)
		if err := step.act(ctx); err != nil {
			return err
		}
		if err := s.show(ctx, step.then); err != nil {
			return err
		}
	}
	return s.kubectl(ctx, "", "delete", "ireg", podKey.Name)
}

// apply applies config/samples/, with this run's addresses put in.
func (s *story) apply(ctx context.Context) error {
	paths, err := filepath.Glob(filepath.Join(testenv.Root(), "config", "samples", "*.yaml"))
	if err != nil {
		return err
	}
	url := s.registry.url
	if login := s.registry.credentials; login.Username != "" {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: controllerNamespace, Name: "nacos"},
			StringData: map[string]string{v1alpha1.SecretKeyUsername: login.Username, v1alpha1.SecretKeyPassword: login.Password},
		}
		if err := client.IgnoreAlreadyExists(s.cluster.Client.Create(ctx, secret)); err != nil {
			return err
		}
		url += "\n  auth: {secretRef: {name: nacos}}"
	}
	local := strings.NewReplacer("http://nacos.nacos:8848", url, "containerPort: 8080", "containerPort: "+strconv.Itoa(s.kubelet.address.Port))
	var manifests []string
	for _, path := range paths {
		sample, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		manifests = append(manifests, local.Replace(string(sample)))
	}
	fmt.Println("\nThe manifests are config/samples/, with this run's Nacos put in.")
	return s.kubectl(ctx, strings.Join(manifests, "---\n"), "apply", "-f", "-")
}

func (s *story) warmUp(context.Context) error {
	s.kubelet.warm.Store(true)
	return nil
}

func (s *story) loseLease(ctx context.Context) error {
	if s.registry.crash == nil {
		fmt.Println("\nThis Nacos is not ours to stop, so the instance is removed behind the controller's back.")
		return s.removeInstance(ctx)
	}
	fmt.Println("\nKilling Nacos, so that the next heartbeat fails.")
	if err := s.registry.crash(); err != nil {
		return err
	}
	if err := testenv.Await(ctx, func() error { return s.checkKubernetes(ctx, scene{phase: v1alpha1.PhaseTerminated}) }); err != nil {
		return err
	}
	defer progress("Starting Nacos again")()
	return s.registry.restart(ctx)
}

func (s *story) removeInstance(ctx context.Context) error {
	adapter, err := nacos.NewRegistrar(s.registry.consumer, nacos.Options{Service: orders, PortName: "http"})
	if err != nil {
		return err
	}
	return adapter.Withdraw(ctx, registrar.Registration{Instance: registrar.Instance{Endpoints: []registrar.Endpoint{
		{PortName: "http", Address: s.kubelet.address.IP.String(), Port: s.kubelet.address.Port, Protocol: registrar.TCP},
	}}})
}

func (s *story) recover(ctx context.Context) error {
	var exit *exec.ExitError
	if err := s.kubectl(ctx, "", "nacos", "explain", podKey.Name); !errors.As(err, &exit) || exit.ExitCode() != 1 {
		return errors.Join(errors.New("explain should exit 1 for a pod that is not listed"), err)
	}
	return s.kubectl(ctx, "", "nacos", "recover", podKey.Name)
}

func (s *story) deletePod(ctx context.Context) error {
	return s.kubectl(ctx, "", "delete", "pod", podKey.Name)
}

func (s *story) stayUp(ctx context.Context) error {
	fmt.Println("\n== Staying up, with the samples applied again.")
	if err := s.apply(ctx); err != nil {
		return err
	}
	fmt.Printf(`
In another terminal:

  export KUBECONFIG=%q PATH=%q:%q:"$PATH"
  kubectl get nacos
  kubectl nacos suspend orders-0
  curl '%s/v1/ns/instance/list?serviceName=orders'

Ctrl-C stops everything.
`, s.cluster.Kubeconfig, filepath.Join(testenv.Root(), "bin"), filepath.Dir(s.cluster.Env.ControlPlane.KubectlPath), s.registry.url)
	<-ctx.Done()
	return nil
}
