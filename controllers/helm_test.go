package controllers

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

func TestHelmDoesNotWaitForNacos(t *testing.T) {
	tell(t, "Ready is left out only while Helm is at work", func(s *story) {
		server, record := testenv.NewServer("default", s.nacos.URL), &corev1.Secret{}
		record.Namespace, record.Name = "home", "sh.helm.release.v1.registrar.v2"
		record.Labels = map[string]string{"owner": "helm", "name": "registrar", "version": "2", "status": "pending-upgrade"}
		want := func(ready, authenticated string) {
			t.Helper()
			s.pass(10 * time.Second)
			got := map[string]string{}
			for _, condition := range latest(s, server).Status.Conditions {
				got[condition.Type] = condition.Reason
			}
			if got[v1alpha1.ConditionReady] != ready || got[v1alpha1.ConditionAuthenticated] != authenticated {
				t.Fatalf("want Ready %q and Authenticated %q, got %v", ready, authenticated, got)
			}
		}
		change(s, server, func(server *v1alpha1.NacosServer) {
			server.Annotations = map[string]string{"meta.helm.sh/release-name": "registrar"}
		})
		s.nacos.Stop()
		want(v1alpha1.ReasonServerUnreachable, v1alpha1.ReasonServerUnreachable)
		must(t, s.api.create(record))
		want("", v1alpha1.ReasonServerUnreachable)
		change(s, record, func(record *corev1.Secret) { record.Labels["status"] = "deployed" })
		want(v1alpha1.ReasonServerUnreachable, v1alpha1.ReasonServerUnreachable)
	})
}
