package plugin_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/recovery"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestRecoverFixesAFleetByPodBySelectorAndAll(t *testing.T) {
	const pods = 24
	s := newScene(t)
	s.Server(s.nacos.URL)
	s.Policy(v1alpha1.RecoveryManual)
	for i := range pods {
		s.ServingPod(fmt.Sprint("p", i), fmt.Sprint("127.0.1.", i+1), func(p *corev1.Pod) { p.Labels["slot"] = fmt.Sprint(i) })
	}
	s.await("status", plugin.ExitYes, " 24 0 0 ")
	fix := s.nacos.Inject(nacostest.On(nacos.OpHeartbeat), nacostest.Fail(http.StatusInternalServerError))
	s.await("status", plugin.ExitYes, "Unavailable=24")
	fix()
	s.nacos.ClearRequests()

	s.run("recover", "--all", "--dry-run").want(t, plugin.ExitYes, "and 4 more", "Would recover 24 registrations")
	s.run("recover", "p0", "--dry-run=client").want(t, plugin.ExitYes, "Would recover 1 registration (dry run)")
	s.run("recover", "p0").want(t, plugin.ExitYes, "p0 "+s.Name+" Registered", "Recovered 1 of 1 registration.")
	s.run("recover", "p0").want(t, plugin.ExitYes, "Nothing to recover")
	s.run("recover", "p1", "absent").wantError(t, "no registration names pod "+s.Name+"/absent")
	s.run("recover", "-l", "slot in (0,1,2)").want(t, plugin.ExitYes, "Recovered 2 of 2")

	report := decode[recovery.Report](t, s.run("recover", "--all", "-o", "yaml").want(t, plugin.ExitYes))
	if len(report.Registrations) != pods-3 || report.LeftAlone != 3 {
		t.Errorf("recovered %d and left %d alone, want %d and 3", len(report.Registrations), report.LeftAlone, pods-3)
	}
	s.wantInNacos(pods)
	if sent := len(s.nacos.Requests(nacos.OpRegister)); sent != pods {
		t.Errorf("%d registrations were sent, want one for each of %d pods", sent, pods)
	}
}

func TestRecoverSaysWhatItCouldNotFix(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	_, kept := s.serve("kept", "127.0.1.1", keepServing)
	_, failing := s.serve("failing", "127.0.1.2")
	pod, unready := s.serve("unready", "127.0.1.3")
	s.terminate(kept, failing, unready)
	s.Report(pod, "127.0.1.3", false)
	s.nacos.Inject(func(r nacostest.Request) bool { return r.Op == nacos.OpRegister && r.IP == "127.0.1.2" }, nacostest.Fail(http.StatusForbidden))

	reader := s.tenant(reading, "instanceregistrations")
	s.await("recover --all "+reader, plugin.ExitError, `cannot patch resource "instanceregistrations"`)
	s.run("recover", "--all", reader).wantError(t, "access denied")

	s.run("recover", "--all").want(t, plugin.ExitNo,
		"Terminated Unauthorized", "Waiting ContainersNotReady", "Recovered 1 of 3 registrations; 1 terminated again; 1 waiting.", "nacos explain failing")
}

func TestRecoverShowsProgressWhileNacosIsStillDown(t *testing.T) {
	s := newScene(t)
	server := s.Server(s.nacos.URL)
	_, r := s.serve("a", ip)
	s.nacos.Stop()
	s.AwaitPhase(r, v1alpha1.PhaseTerminated, v1alpha1.ReasonUnavailable)
	s.AwaitCondition(server, &server.Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonServerUnreachable)
	s.run("recover", "a", "--timeout=2s").want(t, plugin.ExitNo, "0 of 1 ", "...", "Recovered 0 of 1")

	s.nacos.Start()
	s.AwaitRegistered(r)
}

func TestRecoverReachesEveryNamespace(t *testing.T) {
	first := newScene(t)
	label := func(p *corev1.Pod) { p.Labels["fleet"] = first.Name }
	for _, s := range []*scene{first, sceneIn(t, cluster)} {
		s.Server(s.nacos.URL)
		s.terminate(s.Registration(s.ServingPod("a", ip, label)))
	}
	first.run("recover", "-A", "-l", "fleet="+first.Name).want(t, plugin.ExitYes, "Recovered 2 of 2")
}

func TestARefusedEditFailsTheCheckUntilRecoverSendsIt(t *testing.T) {
	s := newScene(t)
	s.Server(s.nacos.URL)
	_, r := s.serve("a", ip)
	accept := s.nacos.Inject(nacostest.On(nacos.OpRegister), nacostest.Fail(500))
	s.Patch(r, `{"spec":{"weight":3}}`)
	s.await("status --check", plugin.ExitNo, "EditRefused=1")
	s.run("explain", "a").want(t, plugin.ExitYes, "has not reached Nacos", "kubectl nacos recover a")
	s.run("recover", "a").want(t, plugin.ExitNo, "Recovered 0 of 1", "still without the edit")
	accept()
	s.run("recover", "a").want(t, plugin.ExitYes, "Recovered 1 of 1")
	if instance, _ := s.nacos.Instance(s.Service(), ip, testenv.Port); instance.Weight != 3 {
		t.Errorf("Nacos has weight %g", instance.Weight)
	}
	s.await("status --check", plugin.ExitYes)
}
