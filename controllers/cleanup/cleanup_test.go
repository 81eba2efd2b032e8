package cleanup

import (
	"strings"
	"testing"

	"go.uber.org/goleak"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestASecondAttemptRemovesWhatTheFirstCouldNot(t *testing.T) {
	simulator := nacostest.Start(t)
	service := nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}
	simulator.Add(nacostest.Instance{Service: service, IP: "127.0.1.1", Port: testenv.Port, Persistent: true})
	simulator.SetOffline(service, "127.0.1.1", testenv.Port, true)

	registration := testenv.NewRegistration(testenv.NewPod("shop", "a"), "default", service.Name)
	target := &registration.Spec.Nacos
	target.Namespace, target.Group, target.Cluster = service.Namespace, service.Group, service.Cluster
	registration.Finalizers, registration.Spec.Mode = []string{v1alpha1.Finalizer}, v1alpha1.ModePersistent
	registration.Status.Phase, registration.Status.Instance = v1alpha1.PhaseRegistered, &v1alpha1.Instance{Address: "127.0.1.1:8080", ServerURL: simulator.URL}
	job := Job{Namespace: "home", InstallationID: "test", Client: fake.NewClientBuilder().WithScheme(testenv.Scheme()).
		WithObjects(registration, testenv.NewServer("default", simulator.URL)).WithStatusSubresource(registration).Build()}

	simulator.Stop()
	if err := job.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "persistent entries may be left") {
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
