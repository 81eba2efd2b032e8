//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

// drain is short, which the Go SDK allows: Nacos pushes changes to it, and it has no cache of its own.
const drain = 10 * time.Second

// service names a Deployment of providers, their Nacos service and their policy. Its caller is one pod.
type service string

func (s service) deployment() string { return "deployment/" + string(s) }
func (s service) caller() string     { return string(s) + "-caller" }

func (s service) labels() map[string]string { return map[string]string{"app": string(s)} }

func (s service) policy() *v1alpha1.RegistrationPolicy {
	policy := testenv.NewPolicy(appNamespace, "default", string(s), v1alpha1.RecoveryManual)
	policy.Spec.Drain = &metav1.Duration{Duration: drain}
	return policy
}

func (s service) status(t *testing.T) v1alpha1.RegistrationPolicyStatus {
	t.Helper()
	policy := s.policy()
	check(t, api.Get(t.Context(), client.ObjectKeyFromObject(policy), policy))
	return policy.Status
}

// cover applies the policy, and waits until the webhook acts on it.
func (s service) cover(t *testing.T, edits ...func(*v1alpha1.RegistrationPolicy)) {
	t.Helper()
	policy := s.policy()
	for _, edit := range edits {
		edit(policy)
	}
	check(t, api.Create(t.Context(), policy))
	s.awaitInjection(t, true)
}

func (s service) awaitInjection(t *testing.T, want bool) {
	t.Helper()
	testenv.Eventually(t, func() error {
		pod := s.podOf(s.podSpec("/", "provider"))
		if err := api.Create(t.Context(), pod, client.DryRunAll); err != nil {
			return err
		}
		if gated(*pod) != want {
			return fmt.Errorf("a new pod has the gates %v", pod.Spec.ReadinessGates)
		}
		return nil
	})
}

// start creates the providers and their caller, and waits until all of them work.
func (s service) start(t *testing.T, replicas int32, args ...string) {
	t.Helper()
	check(t, api.Create(t.Context(), s.deploymentOf(replicas, s.podSpec("/", append([]string{"provider"}, args...)...))))
	check(t, api.Create(t.Context(), s.callerPod()))
	s.settle(t)
}

func (s service) deploymentOf(replicas int32, spec corev1.PodSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: appNamespace, Name: string(s)},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: s.labels()},
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
			}},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.labels()}, Spec: spec},
		},
	}
}

func (s service) podOf(spec corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: appNamespace, GenerateName: string(s) + "-", Labels: s.labels()}, Spec: spec}
}

func (s service) callerPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: appNamespace, Name: s.caller()}, Spec: s.podSpec("/counts", "caller")}
}

func (s service) podSpec(probe string, args ...string) corev1.PodSpec {
	login := func(key string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: loginSecret}, Key: key}}
	}
	return corev1.PodSpec{
		Volumes: []corev1.Volume{{Name: "tmp"}},
		Containers: []corev1.Container{{
			Name: "app", Image: appImage, Args: args,
			Env: []corev1.EnvVar{
				{Name: "SERVICE", Value: string(s)},
				{Name: "NACOS_URL", Value: nacosURL},
				{Name: "NACOS_USERNAME", ValueFrom: login("username")},
				{Name: "NACOS_PASSWORD", ValueFrom: login("password")},
				{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
			},
			Ports:        []corev1.ContainerPort{{Name: "http", ContainerPort: testenv.Port}},
			VolumeMounts: []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: probe, Port: intstr.FromString("http")}},
				PeriodSeconds: 1, TimeoutSeconds: 5,
			},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}},
	}
}

func (s service) restart(t *testing.T) {
	t.Helper()
	kubectl(t, "rollout", "restart", "--namespace", appNamespace, s.deployment())
	s.awaitRollout(t)
}

func (s service) scale(t *testing.T, replicas int) {
	t.Helper()
	kubectl(t, "scale", "--namespace", appNamespace, s.deployment(), "--replicas", strconv.Itoa(replicas))
}

func (s service) awaitRollout(t *testing.T) {
	t.Helper()
	kubectl(t, "rollout", "status", "--namespace", appNamespace, s.deployment(), "--timeout", "3m")
}

// settle waits until the old pods have gone, Nacos lists just the rest, and the caller reaches each.
func (s service) settle(t *testing.T) {
	t.Helper()
	s.awaitRollout(t)
	testenv.Eventually(t, func() error {
		pods := s.pods(t)
		if err := s.lists(t, string(s), pods); err != nil {
			return err
		}
		counts, err := s.counts(t)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || !ready(pod) || counts.Reached[pod.Status.PodIP] == 0 {
				return fmt.Errorf("pod %s is terminating, unready or not yet called", pod.Name)
			}
		}
		return nil
	})
}

func (s service) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	check(t, api.List(t.Context(), &pods, client.InNamespace(appNamespace), client.MatchingLabels(s.labels())))
	return pods.Items
}

// lists returns nil if a Nacos service holds exactly these pods, healthy or not.
func (s service) lists(t *testing.T, nacosService string, pods []corev1.Pod) error {
	reply, err := s.askCaller(t, "/listed/"+nacosService)
	if err != nil {
		return err
	}
	got, want := slices.Sorted(strings.FieldsSeq(string(reply))), addresses(pods)
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s lists %v, want %v", nacosService, got, want)
	}
	return nil
}

type counts struct {
	Sent, Failed int
	Reached      map[string]int
}

func (s service) counts(t *testing.T) (c counts, err error) {
	reply, err := s.askCaller(t, "/counts")
	if err == nil {
		err = json.Unmarshal(reply, &c)
	}
	return c, err
}

// askCaller goes through the API server, since the suite may have no route to pods or to Nacos.
func (s service) askCaller(t *testing.T, path string) ([]byte, error) {
	return core.Pods(appNamespace).ProxyGet("http", s.caller(), strconv.Itoa(testenv.Port), path, nil).DoRaw(t.Context())
}

// failuresDuring counts the requests that fail from the start of a change until it has settled.
func (s service) failuresDuring(t *testing.T, change func(*testing.T)) int {
	t.Helper()
	before, err := s.counts(t)
	check(t, err)
	change(t)
	s.settle(t)
	after, err := s.counts(t)
	check(t, err)
	sent, failed := after.Sent-before.Sent, after.Failed-before.Failed
	t.Logf("%d of %d requests failed", failed, sent)
	if sent < 100 {
		t.Fatal("too few requests were sent to show anything")
	}
	return failed
}

func (s service) losesNothingDuring(t *testing.T, change func(*testing.T)) {
	t.Helper()
	if failed := s.failuresDuring(t, change); failed > 0 {
		t.Errorf("the last of them:\n%s", kubectl(t, "logs", "--namespace", appNamespace, s.caller(), "--tail", strconv.Itoa(min(failed, 20))))
	}
}

func addresses(pods []corev1.Pod) (ips []string) {
	for _, pod := range pods {
		ips = append(ips, pod.Status.PodIP)
	}
	slices.Sort(ips)
	return ips
}

func gated(pod corev1.Pod) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: v1alpha1.ReadinessGate})
}

func ready(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
