package controllers_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestListedReportsInterferenceAndNothingFightsBack(t *testing.T) {
	const ip = "127.0.1.1"
	for name, test := range map[string]struct {
		mode        v1alpha1.Mode
		interfere   func(*scene)
		reason, fix string
	}{
		"offline":             {v1alpha1.ModeEphemeral, func(s *scene) { s.nacos.SetOffline(s.Service(), ip, testenv.Port, true) }, v1alpha1.ReasonOffline, "online"},
		"offline, persistent": {v1alpha1.ModePersistent, func(s *scene) { s.nacos.SetOffline(s.Service(), ip, testenv.Port, true) }, v1alpha1.ReasonOffline, "online"},
		"weight": {v1alpha1.ModeEphemeral, func(s *scene) {
			s.nacos.Edit(s.Service(), ip, testenv.Port, func(i *nacostest.Instance) { i.Weight = 7 })
		}, v1alpha1.ReasonEdited, "weight 7"},
		"metadata": {v1alpha1.ModeEphemeral, func(s *scene) {
			s.nacos.Edit(s.Service(), ip, testenv.Port, func(i *nacostest.Instance) { i.Metadata["lane"] = "red" })
		}, v1alpha1.ReasonEdited, "Undo the edit"},
		"probe": {v1alpha1.ModePersistent, func(s *scene) { s.nacos.SetProbeResult(s.Service(), ip, testenv.Port, false) }, v1alpha1.ReasonUnhealthy, "TCP check"},
		"an SDK": {v1alpha1.ModeEphemeral, func(s *scene) {
			s.nacos.Add(nacostest.Instance{Service: s.Service(), IP: ip, Port: testenv.Port, Weight: 1, SDK: true})
		}, v1alpha1.ReasonDuplicate, "register-enabled=false"},
		"an HTTP client": {v1alpha1.ModeEphemeral, func(s *scene) {
			s.nacos.Add(nacostest.Instance{Service: s.Service(), IP: ip, Port: testenv.Port, Weight: 1})
		}, v1alpha1.ReasonDuplicate, "register-enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			s, pod, registration := registered(t, func(r *v1alpha1.InstanceRegistration) { r.Spec.Mode = test.mode })
			moves := s.RecordGate(pod)
			test.interfere(s)
			listed := s.AwaitListed(registration, test.reason)
			if s.WantText(listed.Message, test.fix); listed.Status != metav1.ConditionFalse {
				t.Errorf("Listed is %s", listed.Status)
			}
			s.awaitMore(1, nacos.OpList)
			s.AwaitRegistered(registration)
			s.wantWrites(ip, 1, 0)
			s.wantMoves(moves)
		})
	}
}

func TestAMissingEntryIsALostLease(t *testing.T) {
	for _, flavour := range []nacostest.Flavour{nacostest.Nacos231, nacostest.Nacos303, nacostest.Nacos303V1Off} {
		t.Run(string(flavour), func(t *testing.T) {
			s := newScene(t, nacostest.WithFlavour(flavour), nacostest.WithUser("shop", "right"))
			s.serverWithLogin(map[string]string{"username": "shop", "password": "right"})
			pod, missing := s.serve("missing", "127.0.1.1")
			_, offline := s.serve("offline", "127.0.1.2")
			s.nacos.SetMissing(s.Service(), "127.0.1.1", testenv.Port)
			s.nacos.SetOffline(s.Service(), "127.0.1.2", testenv.Port, true)
			s.WantText(s.AwaitPhase(missing, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable), "no longer has")
			s.AwaitGate(pod, corev1.ConditionFalse)
			s.AwaitListed(offline, v1alpha1.ReasonOffline)
			s.AwaitRegistered(offline)
		})
	}
}

func TestTheSweepRemovesOnlyOurOrphans(t *testing.T) {
	s, _, _ := registered(t)
	add := func(ip string, metadata map[string]string) {
		s.nacos.Add(nacostest.Instance{Service: s.Service(), IP: ip, Port: testenv.Port, Weight: 1, Metadata: metadata})
	}
	add("127.0.3.1", nil)
	add("127.0.3.2", map[string]string{nacos.InstallationKey: "another-cluster"})
	add("vm.example", nil)
	add("127.0.3.3", map[string]string{nacos.InstallationKey: installation})
	// Our live entry shows an earlier pod's UID, as it does after an edit in the console.
	s.nacos.Edit(s.Service(), "127.0.1.1", testenv.Port, func(i *nacostest.Instance) { i.Metadata[nacos.InstanceIDKey] = "earlier-8080" })

	s.AwaitEvent("NacosServer", v1alpha1.EventOrphansRemoved)
	s.awaitMore(2, nacos.OpList)
	s.awaitIPs("127.0.1.1", "127.0.3.1", "127.0.3.2", "vm.example")
	if n := len(s.nacos.Requests(nacos.OpDeregister)); n != 1 {
		t.Errorf("%d deregistrations, want 1", n)
	}
}

func TestDeletionEndsWhileNacosIsDownAndTheRestGoesWhenItReturns(t *testing.T) {
	for name, outage := range map[string]func(*scene) func(){
		"refusing": func(s *scene) func() { s.nacos.Stop(); return s.nacos.Start },
		"hanging": func(s *scene) func() {
			return s.nacos.Inject(nacostest.On(nacos.OpDeregister, nacos.OpProbe, nacos.OpList), nacostest.Hang())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _, registration := registered(t, persistent)
			end := outage(s)
			s.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}})
			s.Delete(registration) // As the namespace controller would.
			s.AwaitGone(registration)
			s.AwaitEvent("NacosServer", v1alpha1.EventDeregistrationFailed)
			s.awaitIPs("127.0.1.1")
			end()
			s.awaitIPs()
		})
	}
}
