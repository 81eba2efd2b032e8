package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

const podColumns = `custom-columns=NAME:.metadata.name,` +
	`CONTAINERS-READY:.status.conditions[?(@.type=="ContainersReady")].status,` +
	`GATE:.status.conditions[?(@.type=="nacos-registrar.dev/registered")].status,` +
	`READY:.status.conditions[?(@.type=="Ready")].status`

// scene is how things must stand after a step. The demo fails if they never do.
type scene struct {
	phase v1alpha1.Phase
	// reason is that of the Ready condition, or "" for any.
	reason          string
	listed, podGone bool
}

// show waits for the scene, and prints Kubernetes' view beside Nacos's.
func (s *story) show(ctx context.Context, want scene) error {
	var entries []nacos.Entry
	if err := testenv.Await(ctx, func() (err error) {
		if entries, err = s.registry.consumer.List(ctx, orders); err != nil {
			return err
		}
		if slices.ContainsFunc(entries, s.isOurs) != want.listed {
			return fmt.Errorf("listed should be %t", want.listed)
		}
		return errors.Join(s.checkKubernetes(ctx, want), s.checkServer(ctx))
	}); err != nil {
		return err
	}

	if !want.podGone {
		output, err := s.cluster.Kubectl(ctx, "", "get", "pods", "-o", podColumns)
		if fmt.Printf("\n$ kubectl get pods -o custom-columns=...\n%s", output); err != nil {
			return err
		}
	}
	if err := s.kubectl(ctx, "", "get", "ireg"); err != nil {
		return err
	}
	fmt.Printf("\nNacos lists %d instance(s) of %s.\n", len(entries), orders.Name)
	// Only our own pod is called: a server of the user's may list others.
	if i := slices.IndexFunc(entries, s.isOurs); i >= 0 {
		reply, err := call(ctx, s.kubelet.address.String())
		fmt.Printf("  %s  healthy=%t  weight=%g  lane=%q  answers %q\n", s.kubelet.address, entries[i].Healthy, entries[i].Weight, entries[i].Metadata["lane"], reply)
		return err
	}
	return nil
}

func (s *story) isOurs(entry nacos.Entry) bool {
	return entry.IP == s.kubelet.address.IP.String() && entry.Port == s.kubelet.address.Port
}

func (s *story) checkKubernetes(ctx context.Context, want scene) error {
	var registration v1alpha1.InstanceRegistration
	if err := s.cluster.Client.Get(ctx, podKey, &registration); err != nil {
		return err
	}
	status := &registration.Status
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || status.Phase != want.phase || (want.reason != "" && ready.Reason != want.reason) ||
		meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionListed) != want.listed {
		return fmt.Errorf("the registration should be %s, but is %s: %v", want.phase, status.Phase, status.Conditions)
	}
	if want.podGone {
		return nil
	}
	var pod corev1.Pod
	if err := s.cluster.Client.Get(ctx, podKey, &pod); err != nil {
		return err
	}
	podReady := slices.Contains(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	if testenv.Gate(&pod).Status == "" || podReady != want.listed {
		return fmt.Errorf("the pod's readiness should be %t", want.listed)
	}
	return nil
}

func (s *story) checkServer(ctx context.Context) error {
	var server v1alpha1.NacosServer
	err := s.cluster.Client.Get(ctx, types.NamespacedName{Name: "default"}, &server)
	if err == nil && !meta.IsStatusConditionTrue(server.Status.Conditions, v1alpha1.ConditionReady) {
		return fmt.Errorf("the NacosServer is not Ready: %v", server.Status.Conditions)
	}
	return err
}

func (s *story) kubectl(ctx context.Context, stdin string, args ...string) error {
	output, err := s.cluster.Kubectl(ctx, stdin, args...)
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(args, " "), output)
	return err
}

// call asks the app at an address for its greeting.
func call(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	reply, err := io.ReadAll(response.Body)
	return string(reply), err
}
