package plugin_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin"
	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/watch"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
)

// serveRoutes returns the address of a watch stream that has the chart's name, and a client's certificates.
func (s *scene) serveRoutes(table *routes.Table) (address, certDir string) {
	authority, serverDir, certDir := watchtest.NewAuthority(), s.T.TempDir(), s.T.TempDir()
	s.Must(authority.Issue("server", "ours-watch."+home+".svc").WriteDir(serverDir))
	s.Must(authority.Issue("client").WriteDir(certDir))
	server, err := watch.NewServer(logr.Discard(), "east", watch.Options{CertDir: serverDir, MaxWatchers: 1, Routes: table})
	s.Must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	served := make(chan error)
	go func() { served <- server.Serve(s.T.Context(), listener) }()
	s.T.Cleanup(func() { s.Must(<-served) })
	return listener.Addr().String(), certDir
}

func TestRoutesPrintsWhatAClientGets(t *testing.T) {
	s := newScene(t)
	table, west := &routes.Table{}, routes.Source{Server: "default", Origin: "west"}
	address, certDir := s.serveRoutes(table)
	run := func(args ...string) result {
		return s.run(append([]string{"routes", "--address", address, "--cert-dir", certDir}, args...)...)
	}
	table.Expect()
	run().want(t, plugin.ExitYes, "There are no routes")
	run("-o", "json").want(t, plugin.ExitYes, `"projections": []`)
	table.Expect(west)
	run().wantError(t, "gives no routes", "not yet read the routes of west")

	table.Record(west, watchtest.RoutesDocument("orders"), nil, time.Now())
	run().want(t, plugin.ExitYes, `shop/orders west 2026-01-02T12:00:00.000000000Z prefix /v2 lane="blue" shop/orders-next=10,shop/orders=90 2s`)
	run("-o", "yaml").want(t, plugin.ExitYes, "originCluster: west", "cluster: orders-next.shop.aether.internal")
	run("--cert-dir=").wantError(t, "give --cert-dir")
	run("--cert-dir", t.TempDir()).wantError(t, "--cert-dir", "tls.crt")
	run("--server-name", "other").wantError(t, "--server-name")
}

// An API server alone cannot forward a port, so a script stands in for kubectl.
func TestRoutesFindsTheChartsService(t *testing.T) {
	s := sceneIn(t, cluster)
	table := &routes.Table{}
	table.Expect()
	address, certDir := s.serveRoutes(table)
	server := s.Server(s.nacos.URL)
	s.AwaitCondition(server, &server.Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonConnected)
	s.run("routes").wantError(t, "watch.enabled")

	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "ours-watch", Labels: map[string]string{
			"app.kubernetes.io/name": "nacos-registrar", "app.kubernetes.io/component": "watch",
		}},
		Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "watch", Port: 8443}}},
	}
	s.Create(service)
	defer s.Delete(service)
	bin := t.TempDir()
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	kubectl := func(script string) {
		s.Must(os.WriteFile(filepath.Join(bin, "kubectl"), []byte("#!/bin/sh\n"+script), 0o700))
	}
	kubectl(`echo "refused: $*" >&2`)
	s.run("routes", "--as=admin", "--as-group=system:masters").wantError(t, "refused: port-forward --kubeconfig="+s.kubeconfig+
		" --as=admin --as-group=system:masters --namespace="+home+" --address=127.0.0.1 service/ours-watch :watch")
	kubectl(fmt.Sprintf("echo 'Forwarding from %s -> 8443'; exec sleep 600", address))
	s.run("routes", "--cert-dir", certDir).want(t, plugin.ExitYes, "There are no routes")
}
