package cleanup

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestAnUninstallShowsEverySupervisedEntry(t *testing.T) {
	var skipped atomic.Int64
	simulator := nacostest.Start(t, nacostest.WithClock(func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }))
	pod := testenv.NewPod("shop", "a")
	pod.UID = "a"
	object := &v1alpha1.SupervisedInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a", Finalizers: []string{v1alpha1.Finalizer}},
		Spec:       v1alpha1.SupervisedInstanceSpec{Pod: v1alpha1.PodReference{Name: "a", UID: "a"}, Nacos: v1alpha1.NacosTarget{Server: "default", Namespace: "public"}},
	}
	for _, name := range []string{"by gRPC", "by HTTP", "offline"} {
		service := nacos.Service{Name: strings.ReplaceAll(name, " ", "-")}
		simulator.Add(nacostest.Instance{Service: service, IP: "127.0.1.1", Port: 80, Weight: 1, SDK: name != "by HTTP"})
		simulator.SetOffline(service, "127.0.1.1", 80, true)
		object.Status.Entries = append(object.Status.Entries, v1alpha1.SupervisedEntry{
			EntryName: v1alpha1.EntryName{Group: "DEFAULT_GROUP", Service: service.Name, Cluster: "DEFAULT", Port: 80}, IP: "127.0.1.1", Offline: name == "offline",
		})
	}
	job := Job{Namespace: "home", InstallationID: "test", Client: fake.NewClientBuilder().WithScheme(testenv.Scheme()).
		WithObjects(pod, object, testenv.NewServer("default", simulator.URL)).Build()}
	left := func() []v1alpha1.SupervisedInstance {
		var list v1alpha1.SupervisedInstanceList
		if err := job.Client.List(t.Context(), &list); err != nil {
			t.Fatal(err)
		}
		return list.Items
	}

	simulator.Stop()
	if err := job.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "may stay hidden") || len(left()) != 1 || len(left()[0].Finalizers) > 0 {
		t.Fatalf("while Nacos is down: %v, and %+v is left", err, left())
	}
	simulator.Start()
	if err := job.Run(t.Context()); err != nil || len(left()) > 0 {
		t.Fatalf("got %v, and %+v is left", err, left())
	}
	skipped.Store(int64(time.Minute))
	instances := simulator.AllInstances()
	for _, instance := range instances {
		if instance.Offline != (instance.Service.Name == "offline") {
			t.Errorf("Nacos holds %+v", instance)
		}
	}
	// The marks that stay are the operator's, and the one that expires when the HTTP entry leaves.
	if marks := simulator.Marks(); len(instances) != 3 || len(marks) != 2 {
		t.Errorf("Nacos holds %d instances, and the marks %v", len(instances), marks)
	}
}
