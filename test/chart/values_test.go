package chart

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/internal/webhook"
)

const withCertManager = `{webhook: {certManager: {enabled: true}}, watch: {enabled: true, insecure: true}}`

func TestNothingIsRandom(t *testing.T) {
	for _, values := range []string{everything, withCertManager} {
		if diff := cmp.Diff(render(t, values), render(t, values)); diff != "" {
			t.Errorf("two renderings differ:\n%s", diff)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		`nacos: {ulr: nacos}`:                                          "ulr",
		`nacos: {url: "http://nacos:secret@nacos"}`:                    "nacos.url",
		`nacos: {api: v2}`:                                             "/nacos/api",
		`nacos: {access: [{service: [orders]}]}`:                       "service",
		`image: {digest: latest}`:                                      "/image/digest",
		`webhook: {port: 443}`:                                         "/webhook/port",
		`metrics: {port: 9443}`:                                        "metrics.port",
		`watch: {enabled: true}`:                                       "watch.tls.secretName",
		`watch: {enabled: true, insecure: true, tls: {secretName: a}}`: "watch.insecure",
	} {
		_, err := template(t, release, values)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), ":secret@") {
			t.Errorf("%s gave %v, want an error that names %s and no password", values, err, want)
		}
	}
}

func TestWhatManagedPlatformsNeed(t *testing.T) {
	objects := render(t, `{priorityClassName: system-cluster-critical, hostNetwork: true, podAnnotations: {linkerd.io/inject: enabled}}`)
	controller := find[appsv1.Deployment](t, objects, "Deployment", release).Spec
	quota := find[corev1.ResourceQuota](t, objects, "ResourceQuota", release+"-priority").Spec
	for platform, ok := range map[string]bool{
		"AKS": objects.ofKind("MutatingWebhookConfiguration")[0].GetAnnotations()["admissions.enforcer/disabled"] == "true",
		"GKE": slices.Equal(quota.ScopeSelector.MatchExpressions[0].Values, []string{controller.Template.Spec.PriorityClassName}),
		"EKS": controller.Template.Spec.HostNetwork && controller.Template.Spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet &&
			controller.Strategy.RollingUpdate.MaxSurge.IntValue() == 0,
		"Linkerd": controller.Template.Annotations["linkerd.io/inject"] == "enabled",
	} {
		if !ok {
			t.Errorf("the chart does not suit %s", platform)
		}
	}
	for _, name := range []string{"-cleanup", "-install-crds"} {
		job := find[batchv1.Job](t, objects, "Job", release+name).Spec.Template
		if job.Labels["sidecar.istio.io/inject"] != "false" || job.Annotations["linkerd.io/inject"] != "disabled" || job.Spec.PriorityClassName != "" {
			t.Errorf("job %s would get a sidecar, or wait for the quota: %+v", name, job)
		}
	}
	job := find[batchv1.Job](t, render(t, `{jobs: {meshInjection: true}, priorityClassName: high}`), "Job", release+"-cleanup").Spec.Template
	if job.Labels["sidecar.istio.io/inject"] != "" || len(job.Annotations) > 0 || job.Spec.PriorityClassName != "high" {
		t.Errorf("want a sidecar allowed and the class kept: %+v", job)
	}
}

func TestTheValuesInTheGitOpsRecipesRender(t *testing.T) {
	for file, path := range map[string][]string{"argocd/application.yaml": {"spec", "source", "helm", "valuesObject"}, "flux/release.yaml": {"spec", "values"}} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", "gitops", file))
		check(t, err)
		recipe := parse(t, string(text))
		values, _, err := unstructured.NestedMap(recipe[len(recipe)-1].Object, path...)
		check(t, err)
		encoded, err := json.Marshal(values)
		check(t, err)
		find[v1alpha1.NacosServer](t, render(t, string(encoded)), "NacosServer", "default")
	}
}

func TestAValueThatIsLeftEmptyRenders(t *testing.T) {
	render(t, `{podAnnotations: null, priorityClassName: null, extraEnv: null, tolerations: null, affinity: null, jobs: null, healthPort: null, hostNetwork: null}`)
}

func TestEmptyRoutesTurnSharingOn(t *testing.T) {
	for values, want := range map[string]bool{`nacos: {url: nacos}`: false, `nacos: {url: nacos, routes: {}}`: true} {
		if got := find[v1alpha1.NacosServer](t, render(t, values), "NacosServer", "default").Spec.Routes; (got != nil) != want {
			t.Errorf("%s: routes is %v", values, got)
		}
	}
}

func TestEmptyAccessAllowsNothing(t *testing.T) {
	for values, want := range map[string]bool{`nacos: {url: nacos}`: true, `nacos: {url: nacos, access: []}`: false} {
		server := find[v1alpha1.NacosServer](t, render(t, values), "NacosServer", "default")
		if got := server.Spec.Allows(labels.Set{}, v1alpha1.NacosTarget{Service: "orders"}); got != want {
			t.Errorf("%s: allowed is %t", values, got)
		}
	}
}

func TestOptionsRemoveTheirObjects(t *testing.T) {
	var got []string
	for _, object := range render(t, `{webhook: {enabled: false}, crds: {upgrade: false}, cleanup: {enabled: false},
		rbac: {aggregate: false}, podDisruptionBudget: {enabled: false}}`) {
		got = append(got, object.GetKind())
	}
	slices.Sort(got)
	want := []string{"ClusterRole", "ClusterRole", "ClusterRoleBinding", "Deployment", "Role", "RoleBinding", "Service", "ServiceAccount"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestServicesSelectTheControllerAndNoJob(t *testing.T) {
	objects := render(t, everything)
	controller := find[appsv1.Deployment](t, objects, "Deployment", release).Spec.Template
	job := find[batchv1.Job](t, objects, "Job", release+"-cleanup").Spec.Template
	for _, name := range []string{"metrics", "webhook", "watch"} {
		service := find[corev1.Service](t, objects, "Service", release+"-"+name).Spec
		selector := labels.SelectorFromSet(service.Selector)
		if !selector.Matches(labels.Set(controller.Labels)) || selector.Matches(labels.Set(job.Labels)) {
			t.Errorf("the %s Service selects %s", name, selector)
		}
		if !slices.ContainsFunc(controller.Spec.Containers[0].Ports, func(p corev1.ContainerPort) bool { return p.Name == service.Ports[0].TargetPort.StrVal }) {
			t.Errorf("the %s Service leads to no port", name)
		}
	}
	if !slices.Contains(job.Spec.Containers[0].Args, "--installation-id=1234") {
		t.Errorf("the clean-up would not know its own entries: %v", job.Spec.Containers[0].Args)
	}
}

func TestTheManagerKnowsEveryFlag(t *testing.T) {
	manager, err := testenv.BuildManager()
	check(t, err)
	for _, values := range []string{everything, withCertManager} {
		objects := render(t, values)
		for _, pod := range []corev1.PodTemplateSpec{
			find[appsv1.Deployment](t, objects, "Deployment", release).Spec.Template,
			find[batchv1.Job](t, objects, "Job", release+"-cleanup").Spec.Template,
			find[batchv1.Job](t, objects, "Job", release+"-install-crds").Spec.Template,
		} {
			// Flags are parsed in order, so a bad one fails before --help succeeds.
			args := slices.Concat(pod.Spec.Containers[0].Args, []string{"--help"})
			if output, err := exec.CommandContext(t.Context(), manager, args...).CombinedOutput(); err != nil {
				t.Errorf("manager %v: %v\n%s", args, err, output)
			}
		}
	}
}

func TestCertManagerIssuesWhatTheWebhookServes(t *testing.T) {
	objects := render(t, withCertManager)
	configuration := find[registrationv1.MutatingWebhookConfiguration](t, objects, "MutatingWebhookConfiguration", webhook.ConfigurationName)
	name, _ := strings.CutPrefix(configuration.Annotations["cert-manager.io/inject-ca-from"], namespace+"/")
	certificate := find[struct {
		Spec struct {
			SecretName string
			DNSNames   []string
			IssuerRef  struct{ Name string }
		}
	}](t, objects, "Certificate", name).Spec
	find[unstructured.Unstructured](t, objects, "Issuer", certificate.IssuerRef.Name)

	service := configuration.Webhooks[0].ClientConfig.Service
	if !slices.Contains(certificate.DNSNames, service.Name+"."+service.Namespace+".svc") {
		t.Errorf("the certificate is for %v, and the API server calls %+v", certificate.DNSNames, service)
	}
	pod := find[appsv1.Deployment](t, objects, "Deployment", release).Spec.Template.Spec
	container := pod.Containers[0]
	if pod.Volumes[0].Secret.SecretName != certificate.SecretName || !slices.Contains(container.Args, "--webhook-cert-dir="+container.VolumeMounts[0].MountPath) {
		t.Errorf("the controller does not read Secret %s: %+v", certificate.SecretName, pod)
	}
}

func TestEveryValueIsDocumented(t *testing.T) {
	values, err := os.ReadFile(filepath.Join(chartFolder, "values.yaml"))
	check(t, err)
	values, err = yaml.YAMLToJSON(values)
	check(t, err)
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "chart.md"))
	check(t, err)

	var visit func(path string, value json.RawMessage)
	visit = func(path string, value json.RawMessage) {
		if strings.Contains(string(page), "| `"+path+"` |") {
			return
		}
		var fields map[string]json.RawMessage
		if json.Unmarshal(value, &fields) != nil || len(fields) == 0 {
			t.Errorf("docs/chart.md has no row for %s", path)
		}
		for name, field := range fields {
			visit(strings.TrimPrefix(path+"."+name, "."), field)
		}
	}
	visit("", values)
}
