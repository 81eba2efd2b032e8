package controllers_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func routedBy(regex string) func(*v1alpha1.RegistrationPolicy) {
	return func(policy *v1alpha1.RegistrationPolicy) {
		policy.Spec.Routes = v1alpha1.Routes{{Matches: []v1alpha1.RouteMatch{{Regex: regex}}, Backends: []v1alpha1.RouteBackend{{Service: "next"}}}}
	}
}

func (s *scene) awaitRoutes(policy *v1alpha1.RegistrationPolicy, reason string) string {
	s.T.Helper()
	return s.AwaitCondition(policy, &policy.Status.Conditions, v1alpha1.ConditionRoutesPublished, reason).Message
}

func (s *scene) awaitDocument(part string, want bool) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		if text := s.nacos.Configuration(routes.Location("public", installation)); strings.Contains(text, part) != want {
			return fmt.Errorf("the document is %q, want it to hold %q: %t", text, part, want)
		}
		return nil
	})
}

func TestAPolicysStatusFollowsItsRoutes(t *testing.T) {
	s := newScene(t)
	server := s.Server(s.nacos.URL)
	older := s.Policy(v1alpha1.RecoveryManual, routedBy("/(older"))
	s.awaitRoutes(older, v1alpha1.ReasonRoutesOff)
	s.awaitServer(server, v1alpha1.ReasonConnected)
	if sent := s.nacos.Requests(nacos.OpReadConfiguration, nacos.OpWriteConfiguration); len(sent) > 0 {
		t.Errorf("with routes off, Nacos got %v", sent)
	}

	s.Patch(server, `{"spec":{"routes":{},"access":[{"namespaceSelector":{"matchExpressions":[{"key":"banned","operator":"DoesNotExist"}]}}]}}`)
	s.WantText(s.awaitRoutes(older, v1alpha1.ReasonInvalidRoute), "spec.routes[0].matches[0].regex", "missing closing )")
	s.awaitDocument(`"projections":[]`, true)

	younger := s.Policy(v1alpha1.RecoveryManual, routedBy("/younger"), func(p *v1alpha1.RegistrationPolicy) { p.Name += "-younger" })
	s.WantText(s.awaitRoutes(younger, v1alpha1.ReasonRouteConflict), older.Name+" is older")
	s.AwaitEvent("RegistrationPolicy", v1alpha1.ReasonRouteConflict)
	s.Patch(older, `{"spec":{"routes":null}}`)
	s.awaitRoutes(younger, v1alpha1.ReasonPublished)
	s.awaitDocument("/younger", true)
	s.Await(older, func() error {
		if found := meta.FindStatusCondition(older.Status.Conditions, v1alpha1.ConditionRoutesPublished); found != nil {
			return fmt.Errorf("a policy with no routes says %v", found)
		}
		return nil
	})

	s.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}, `{"metadata":{"labels":{"banned":"yes"}}}`)
	s.awaitRoutes(younger, v1alpha1.ReasonAccessDenied)
	s.awaitDocument("/younger", false)
	s.Patch(server, `{"spec":{"routes":null}}`)
	s.awaitDocument("formatVersion", false)
}

func TestAHungConfigurationServiceHoldsNoRegistrationBack(t *testing.T) {
	s := newScene(t)
	// Unlike a hang, a hook outlasts the client's time-out, so no configuration request is ever answered.
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	s.nacos.OnRequest(func(r nacostest.Request) {
		if r.Op == nacos.OpReadConfiguration || r.Op == nacos.OpWriteConfiguration {
			<-released
		}
	})
	server := s.Server(s.nacos.URL, func(server *v1alpha1.NacosServer) {
		server.Spec.Routes = &v1alpha1.RouteSharing{Peers: []string{"west"}}
	})
	policy := s.Policy(v1alpha1.RecoveryManual, routedBy("/a"))
	s.awaitMore(1, nacos.OpReadConfiguration)

	s.AwaitGate(s.ServingPod("a", "127.0.1.1"), corev1.ConditionTrue)
	s.awaitRoutes(policy, v1alpha1.ReasonNotPublished)
	s.awaitServer(server, v1alpha1.ReasonConnected)
	s.wantWrites("127.0.1.1", 1, 0)
	release()
	s.awaitRoutes(policy, v1alpha1.ReasonPublished)
}
