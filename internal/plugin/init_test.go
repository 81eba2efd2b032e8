package plugin_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

// workload returns the parts of a workload whose pods are like the scene's.
func (s *scene) workload(name string) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": s.Name}
	return metav1.ObjectMeta{Namespace: s.Name, Name: name}, &metav1.LabelSelector{MatchLabels: labels},
		corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: testenv.NewPod("", "").Spec}
}

func (s *scene) deployment(name string, ports ...corev1.ContainerPort) {
	s.T.Helper()
	meta, selector, template := s.workload(name)
	template.Spec.Containers[0].Ports = ports
	s.Create(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}})
}

func TestInitPrintsAPolicyThatRegistersTheWorkloadsPods(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	s.deployment("orders", corev1.ContainerPort{Name: "http", ContainerPort: testenv.Port})
	printed := s.run("init", "deployment/orders", "--nacos-server", s.Name, "--service", s.Name).want(t, plugin.ExitYes)
	if output, err := cluster.Kubectl(t.Context(), printed.out, "apply", "-f", "-"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.AwaitGate(s.ServingPod("a", ip), corev1.ConditionTrue)
	s.wantInNacos(1)
}

func TestInitChoosesThePortOrAsks(t *testing.T) {
	s := newScene(t)
	http, grpc := corev1.ContainerPort{Name: "http", ContainerPort: 80}, corev1.ContainerPort{ContainerPort: 9000}
	dns := corev1.ContainerPort{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP}
	long := strings.Repeat("x", 62) + "-long"
	s.deployment("none")
	s.deployment("unnamed", grpc, dns)
	s.deployment("several", http, grpc, dns)
	s.deployment(long, http)
	meta, selector, template := s.workload("other")
	s.Create(&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}})
	s.Create(&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}})

	for args, port := range map[string]string{
		"deploy/unnamed": "9000", "deploy/none --port 7": "7", "deployment several --port http": "http",
		"deployment.apps/" + long: "http", "sts/other -o json": "http", "ds/other --recovery Manual": "http",
	} {
		policy := decode[v1alpha1.RegistrationPolicy](t, s.run(strings.Fields("init "+args)...).want(t, plugin.ExitYes))
		if got := policy.Spec.Template.Endpoint.Port.String(); got != port {
			t.Errorf("init %s chose port %s, want %s", args, got, port)
		}
		s.Must(s.Client.Create(t.Context(), &policy, client.DryRunAll))
	}
	for args, complaint := range map[string]string{
		"deploy/several":              "several ports (http, 9000): choose one with --port",
		"deploy/several --port web":   "one of http, 9000",
		"deploy/several --port 70000": "from 1 to 65535",
		"deploy/several --port 53":    "not TCP",
		"deploy/none":                 "declares no TCP port",
		"deploy/absent":               `"absent" not found`,
		"deploy/none --service a@@b":  "--service",
		"deploy/none --group a/b":     "--group",
		"job/none":                    "deployment/NAME",
		"":                            "deployment/NAME",
	} {
		s.run(strings.Fields("init "+args)...).wantError(t, complaint)
	}
}
