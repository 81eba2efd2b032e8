package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// peer is another program that lists pods in Nacos. Both follow a Service's Endpoints.
type peer struct {
	name    string
	command *exec.Cmd
	// manifest is applied before it starts.
	manifest string
}

func (o options) hasPeers() bool { return o.nacosController+o.nacosK8sSync != "" }

// checkPeers makes sure that Nacos, which probes the persistent instances of nacos-controller, reaches no other machine.
func (o options) checkPeers() error {
	if !o.hasPeers() {
		return nil
	}
	for flag, program := range map[string]string{"nacos-controller": o.nacosController, "nacos-k8s-sync": o.nacosK8sSync} {
		if _, err := exec.LookPath(program); program != "" && err != nil {
			return fmt.Errorf("--%s must be the path of the built program: %w", flag, err)
		}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(rig.EndpointsRange.Addr().Next().Next().String(), "0"))
	if err != nil {
		return fmt.Errorf("the peers need a network in which %s is local, so start them through make bench: %w", rig.EndpointsRange, err)
	}
	return listener.Close()
}

func (b *bench) peers() (peers []peer) {
	if b.nacosK8sSync != "" {
		peers = append(peers, peer{name: "nacos-k8s-sync", command: exec.Command(b.nacosK8sSync,
			"--kubeconfig", b.CountedKubeconfig(), "--appNamespace", rig.Namespace, "--serversIP", "127.0.0.1", "--serverPort", strconv.Itoa(b.nacos.(*realNacos).port),
			"--log_rotate", filepath.Join(b.results, "nacos-k8s-sync-rotated.log"))})
	}
	if b.nacosController != "" {
		// It has a Nacos namespace of its own, because a service cannot hold both persistent and ephemeral instances.
		peers = append(peers, peer{
			name:    "nacos-controller",
			command: exec.Command(b.nacosController, "--kubeconfig", b.CountedKubeconfig(), "--metrics-bind-address", "0", "--health-probe-bind-address", "0"),
			manifest: fmt.Sprintf(`{"apiVersion": "nacos.io/v1", "kind": "ServiceDiscovery", "metadata": {"namespace": %q, "name": "all"},
				"spec": {"nacosServer": {"serverAddr": %q, "namespace": "peer"}}}`, rig.Namespace, loopback(b.nacos.(*realNacos).port)),
		})
	}
	return peers
}

// prepareForPeers gives each service a Service, and runs Kubernetes' own Endpoints controller from then on, for every racer alike.
func (b *bench) prepareForPeers(ctx context.Context) error {
	if !b.hasPeers() {
		return nil
	}
	controllerManager, err := exec.LookPath(filepath.Join(b.Env.BinaryAssetsDirectory, "kube-controller-manager"))
	if err != nil {
		return fmt.Errorf("the peers need kube-controller-manager beside kube-apiserver, so put it there, or install micromamba: %w", err)
	}
	_, err = envtest.InstallCRDs(b.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{
		peerKind("ServiceDiscovery", "servicediscoveries"), peerKind("DynamicConfiguration", "dynamicconfigurations"),
	}})
	_, startErr := b.StartProgram("kube-controller-manager", exec.Command(controllerManager,
		"--kubeconfig", b.Kubeconfig, "--leader-elect=false", "--secure-port", "0", "--controllers", "endpoints-controller"))
	return errors.Join(err, startErr, rig.Each(ctx, "Services", b.services, 8, func(ctx context.Context, i int) error {
		name := rig.Service(i).Name
		return b.Client.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: rig.Namespace, Name: name, Annotations: map[string]string{
				"nacos.io/service-sync": "true", "nacos.io/service-port": strconv.Itoa(testenv.Port),
			}},
			Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Port: testenv.Port}}},
		})
	}))
}

// peerKind is a kind of nacos-controller, without its schema.
func peerKind(kind, plural string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".nacos.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "nacos.io", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural, Singular: strings.ToLower(kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// racePeer takes the figures that the sections race, idle and latency take of the manager.
func (b *bench) racePeer(ctx context.Context, p peer) (took burst, err error) {
	b.wire.reset()
	if p.manifest != "" {
		if output, err := b.Kubectl(ctx, p.manifest, "create", "-f", "-"); err != nil {
			return took, fmt.Errorf("%w: %s", err, output)
		}
	}
	program, err := b.StartProgram(p.name, p.command)
	if err != nil {
		return took, err
	}
	defer program.Kill()
	if err := b.prime(ctx); err != nil {
		return took, err
	}
	took, err = b.burst(ctx, false)
	if err := errors.Join(err, b.Writes.Settle(ctx)); err != nil {
		return took, err
	}
	resident, err := mostResident(ctx, program.Usage, b.window)
	f, flipErr := b.flip(ctx)
	if err := errors.Join(err, flipErr); err != nil {
		return took, err
	}
	b.report.Add(
		rig.Plain(p.name+": burst, until all are listed", took.listed.Seconds(), "s"),
		rig.Plain(p.name+": resident memory", resident/rig.MiB, "MiB"),
		rig.Plain(p.name+": ready write to registration, median", percentile(f.ready.toNacos, 50), "ms"),
		rig.Plain(p.name+": ready write to registration, p99", percentile(f.ready.toNacos, 99), "ms"),
		rig.Plain(p.name+": Kubernetes writes for one readiness change", f.writes, ""),
	)
	return took, b.turnAll(ctx, b.members, false, false)
}
