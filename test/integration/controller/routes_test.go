//go:build nacos

package controller_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

// startServing starts a manager of an installation, and returns a client of its watch stream too.
func (s *stage) startServing(installation string) (*testenv.Manager, *watch.Client) {
	s.T.Helper()
	address, err := testenv.FreeAddress()
	s.Must(err)
	manager := s.startManager("--installation-id", installation, "--watch-insecure", "--watch-bind-address", address)
	conn, err := watch.Dial(address, insecure.NewCredentials())
	s.Must(err)
	s.T.Cleanup(func() { conn.Close() })
	client, err := watch.NewClient(conn, watch.Options{})
	s.Must(err)
	return manager, client
}

func (s *stage) routed(service, prefix string) *v1alpha1.RegistrationPolicy {
	return s.Policy(v1alpha1.RecoveryManual, func(p *v1alpha1.RegistrationPolicy) {
		p.Name, p.Spec.Template.Nacos.Service = service, service
		p.Spec.Routes = v1alpha1.Routes{{Matches: []v1alpha1.RouteMatch{{Prefix: v1alpha1.RoutePath(prefix)}}, Backends: []v1alpha1.RouteBackend{{Service: service}}}}
	})
}

// awaitRoutes waits until a client gets exactly these, each as "service origin prefix", and returns their versions.
func (s *stage) awaitRoutes(client *watch.Client, want ...string) (versions []string) {
	s.T.Helper()
	started := time.Now()
	testenv.Eventually(s.T, func() error {
		projections, err := client.Routes(s.T.Context())
		var got []string
		versions = nil
		for _, p := range projections {
			_, service, _ := strings.Cut(p.GetService(), "/")
			got = append(got, fmt.Sprint(service, " ", p.GetOriginCluster(), " ", p.GetRoutes()[0].GetMatches()[0].GetPrefix()))
			versions = append(versions, p.GetVersion())
		}
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the routes are %q, want %q", got, want)
		}
		return err
	})
	s.T.Logf("%q after %.1f s", want, time.Since(started).Seconds())
	return versions
}

func TestRoutesCrossClusters(t *testing.T) {
	t.Parallel()
	own, err := nacosserver.Start(t.Context(), nacosserver.Options{Config: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = own.Close() })
	east, west := newStage(t, own), newStage(t, own)
	for _, s := range []*stage{east, west} {
		s.Patch(s.server, `{"spec":{"routes":{"peers":["east","west","north"]}}}`)
	}
	eastLeader, _ := east.startServing("east")
	_, atWest := west.startServing("west")
	west.awaitRoutes(atWest)

	orders, carts := east.routed("orders", "/v1"), east.routed("carts", "/")
	first := west.awaitRoutes(atWest, "carts east /", "orders east /v1")
	east.Patch(orders, `{"spec":{"routes":[{"matches":[{"prefix":"/v2"}],"backends":[{"service":"orders"}]}]}}`)
	edited := west.awaitRoutes(atWest, "carts east /", "orders east /v2")
	if edited[0] != first[0] || edited[1] <= first[1] {
		t.Errorf("an edit of the second moved the versions from %q to %q", first, edited)
	}

	// The deletion shows that the successor has written the document.
	successor, atEast := east.startServing("east")
	east.Must(eastLeader.Stop())
	east.Delete(carts)
	for _, client := range []*watch.Client{atWest, atEast} {
		if got := west.awaitRoutes(client, "orders east /v2"); got[0] != edited[1] {
			t.Errorf("a takeover moved the version from %s to %s", edited[1], got[0])
		}
	}

	// A copy under another data ID has that ID's origin, and outlasts the uninstall.
	document, err := east.consumer.ReadConfiguration(t.Context(), routes.Location("public", "east"))
	east.Must(err)
	east.Must(east.consumer.WriteConfiguration(t.Context(), routes.Location("public", "north"), document))
	east.Must(successor.Stop())
	binary, err := testenv.BuildManager()
	east.Must(err)
	if output, err := exec.Command(binary, "cleanup", "--kubeconfig", east.cluster.Kubeconfig, "--namespace", home, "--installation-id", "east").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	west.awaitRoutes(atWest, "orders north /v2")

	west.Must(own.Stop())
	_, late := west.startServing("west")
	west.Await(west.server, func() error {
		if north := west.server.Status.Routes.Peers[1]; north.Reason != v1alpha1.PeerNotRead || north.LastReadTime == nil {
			return fmt.Errorf("the status says %+v", north)
		}
		return nil
	})
	west.awaitRoutes(atWest, "orders north /v2")
	if _, err := late.Routes(t.Context()); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "not yet read") {
		t.Errorf("a replica that never reached Nacos answers %v", err)
	}
}
