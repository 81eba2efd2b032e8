package cleanup

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAJobOfAHelmReleaseActsOnlyInItsUninstall(t *testing.T) {
	record := func(release, version, status string, age time.Duration) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "home", Name: release + version, Labels: map[string]string{
			"owner": "helm", "name": release, "version": version, "status": status, "modifiedAt": "1",
		}, CreationTimestamp: metav1.NewTime(time.Now().Add(-age))}
	}
	// The fake client keeps no managed fields, so each record was last written when it was created.
	withWrites := interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
		err := c.List(ctx, list, options...)
		if records, ok := list.(*metav1.PartialObjectMetadataList); ok {
			for i := range records.Items {
				records.Items[i].ManagedFields = []metav1.ManagedFieldsEntry{{Time: &records.Items[i].CreationTimestamp}}
			}
		}
		return err
	}}
	secret := func(meta metav1.ObjectMeta) client.Object { return &corev1.Secret{ObjectMeta: meta} }
	for name, test := range map[string]struct {
		records []client.Object
		// why is what the log says when the job does not act.
		why string
	}{
		"uninstalling":         {records: []client.Object{secret(record("ours", "9", "superseded", 0)), secret(record("ours", "10", "uninstalling", 0))}},
		"stored in ConfigMaps": {records: []client.Object{&corev1.ConfigMap{ObjectMeta: record("ours", "1", "uninstalling", 0)}}},
		"helm template":        {why: "no record"},
		"another release":      {[]client.Object{secret(record("other", "1", "uninstalling", 0))}, "no record"},
		"installed again":      {[]client.Object{secret(record("ours", "9", "uninstalling", 0)), secret(record("ours", "10", "deployed", 0))}, "deployed"},
		"given up long ago":    {[]client.Object{secret(record("ours", "1", "uninstalling", 2*time.Hour))}, "more than an hour"},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			webhook := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "ours"}}
			job := Job{
				Namespace: "home", HelmRelease: "ours", WebhookConfiguration: webhook.Name,
				Log:    funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{}),
				Client: fake.NewClientBuilder().WithScheme(testenv.Scheme()).WithObjects(append(test.records, webhook)...).WithInterceptorFuncs(withWrites).Build(),
			}
			err := job.Run(t.Context())
			acted := apierrors.IsNotFound(job.Client.Get(t.Context(), client.ObjectKeyFromObject(webhook), webhook))
			if err != nil || acted != (test.why == "") || !strings.Contains(log.String(), test.why) {
				t.Errorf("acted: %t, error: %v, log: %s", acted, err, &log)
			}
		})
	}
}

func TestASecondAttemptRemovesWhatTheFirstCouldNot(t *testing.T) {
	simulator := nacostest.Start(t)
	service := nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}
	simulator.Add(nacostest.Instance{Service: service, IP: "127.0.1.1", Port: testenv.Port, Persistent: true})
	simulator.SetOffline(service, "127.0.1.1", testenv.Port, true)
	for _, orphan := range []string{"::1", "[::1]"} {
		simulator.Add(nacostest.Instance{Service: service, IP: orphan, Port: testenv.Port, Persistent: true, Metadata: map[string]string{nacos.InstallationKey: "test"}})
	}

	registration := testenv.NewRegistration(testenv.NewPod("shop", "a"), "default", service.Name)
	target := &registration.Spec.Nacos
	target.Namespace, target.Group, target.Cluster = service.Namespace, service.Group, service.Cluster
	registration.Finalizers, registration.Spec.Mode = []string{v1alpha1.Finalizer}, v1alpha1.ModePersistent
	registration.Status.Phase, registration.Status.Instance = v1alpha1.PhaseRegistered, &v1alpha1.Instance{Address: "127.0.1.1:8080", ServerURL: simulator.URL}
	job := Job{Namespace: "home", InstallationID: "test", Client: fake.NewClientBuilder().WithScheme(testenv.Scheme()).
		WithObjects(registration, testenv.NewServer("default", simulator.URL)).WithStatusSubresource(registration).Build()}

	simulator.Stop()
	if err := job.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "persistent instances may be left") {
		t.Errorf("while Nacos is down: %v", err)
	}
	if err := job.Client.Get(t.Context(), client.ObjectKeyFromObject(registration), registration); err != nil || len(registration.Finalizers) > 0 {
		t.Errorf("finalizers %v, error %v", registration.Finalizers, err)
	}
	simulator.Start()
	if err := job.Run(t.Context()); err != nil || len(simulator.AllInstances()) > 0 {
		t.Errorf("Nacos still holds %v (%v)", simulator.AllInstances(), err)
	}
}

func TestAnAddressThatWasPerhapsNeverSentIsWithdrawnOnlyAsALastResort(t *testing.T) {
	for name, test := range map[string]struct {
		listStatus int
		reason     string
		withdrawn  bool
	}{
		"lists are refused":   {http.StatusForbidden, v1alpha1.ReasonRegistering, true},
		"a list fails":        {http.StatusInternalServerError, v1alpha1.ReasonRegistering, false},
		"it stayed suspended": {http.StatusForbidden, v1alpha1.ReasonSuspended, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulator := nacostest.Start(t)
			service := nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}
			simulator.Add(nacostest.Instance{Service: service, IP: "127.0.1.2", Port: testenv.Port})
			simulator.Inject(func(r nacostest.Request) bool { return r.Op == nacos.OpList && r.Service.Name == service.Name }, nacostest.Fail(test.listStatus))
			stored := func(pod, address string, phase v1alpha1.Phase) v1alpha1.InstanceRegistration {
				registration := testenv.NewRegistration(testenv.NewPod("shop", pod), "default", service.Name)
				target := &registration.Spec.Nacos
				target.Namespace, target.Group, target.Cluster = service.Namespace, service.Group, service.Cluster
				registration.Status.Phase, registration.Status.Instance = phase, &v1alpha1.Instance{Address: address, ServerURL: simulator.URL}
				return *registration
			}
			waiting := stored("b", "127.0.1.2:8080", v1alpha1.PhaseWaiting)
			waiting.Spec.Suspend = test.reason == v1alpha1.ReasonSuspended
			waiting.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: test.reason}}
			job := Job{Namespace: "home", InstallationID: "test", Client: fake.NewClientBuilder().WithScheme(testenv.Scheme()).Build()}

			err := job.withdrawAll(t.Context(), []v1alpha1.InstanceRegistration{stored("a", "127.0.1.1:8080", v1alpha1.PhaseRegistered), waiting})
			if left := simulator.AllInstances(); err != nil || (len(left) == 0) != test.withdrawn {
				t.Errorf("Nacos holds %v (%v)", left, err)
			}
		})
	}
}
