package watch

import (
	"net"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

func TestTheClientGetsTheTablesRoutesOrUnavailable(t *testing.T) {
	table, west := &routes.Table{}, routes.Source{Server: "default", Origin: "west"}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	serve(t, listener, Options{Insecure: true, MaxWatchers: 1, Routes: table})
	conn, err := watch.Dial(listener.Addr().String(), insecure.NewCredentials())
	check(t, err)
	defer conn.Close()
	client, err := watch.NewClient(conn, watch.Options{})
	check(t, err)

	table.Expect(west)
	_, err = client.Routes(t.Context())
	expectStatus(t, err, codes.Unavailable, "routes of west")
	for _, services := range [][]string{{"a"}, {"a", "b"}, nil} {
		table.Record(west, watchtest.RoutesDocument(services...), nil, time.Now())
		got, err := client.Routes(t.Context())
		check(t, err)
		if len(got) != len(services) {
			t.Fatalf("got %v, want the services %v", got, services)
		}
		for i, p := range got {
			if p.GetService() != "shop/"+services[i] || p.GetOriginCluster() != "west" || p.GetRoutes()[0].GetBackends()[1].GetWeight() != 90 {
				t.Errorf("got %v", p)
			}
		}
	}
}
