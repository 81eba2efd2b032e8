package nacos_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	orders = nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}
	alice  = nacos.Credentials{Username: "alice", Password: "old-secret"}
)

func pod(n int) registrar.Registration {
	return registrar.Registration{
		Target: registrar.ReleaseTarget{Name: "orders", ReleaseID: "r1"},
		Instance: registrar.Instance{
			ID: fmt.Sprintf("6f1c2a9e-3b7d-4c58-9a10-%012d-8080", n), Ready: true, Weight: 1,
			Endpoints: []registrar.Endpoint{{Address: fmt.Sprintf("127.1.%d.%d", n/256, n%256), Port: 8080, Protocol: registrar.TCP}},
		},
	}
}

// rig is a client and a simulator, joined in memory.
type rig struct {
	testing.TB
	*nacostest.Server
	client *nacos.Client
}

// bubble runs a subtest in fake time.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newRig(tb testing.TB, credentials nacos.Credentials, options ...nacostest.Option) rig {
	server := nacostest.New(options...)
	return rig{tb, server, newClient(tb, nacos.Config{URL: server.URL, Credentials: credentials, Transport: server.Transport()})}
}

func newClient(tb testing.TB, config nacos.Config) *nacos.Client {
	tb.Helper()
	client, err := nacos.NewClient(config)
	must(tb, err)
	tb.Cleanup(client.Close)
	return client
}

func (r rig) registrar(options nacos.Options) *nacos.Registrar {
	r.Helper()
	if options.Service == (nacos.Service{}) {
		options.Service = orders
	}
	made, err := nacos.NewRegistrar(r.client, options)
	must(r, err)
	r.Cleanup(func() { _ = made.Close() })
	return made
}

func (r rig) register(options nacos.Options, n int) *nacos.Lease {
	r.Helper()
	lease, err := r.registrar(options).Register(r.Context(), pod(n))
	must(r, err)
	return lease.(*nacos.Lease)
}

func (r rig) resume(options nacos.Options, n int) *nacos.Lease {
	r.Helper()
	lease, err := r.registrar(options).Resume(r.Context(), pod(n))
	must(r, err)
	return lease.(*nacos.Lease)
}

func (r rig) check() error {
	_, err := r.client.Check(r.Context())
	return err
}

func (r rig) wantRequests(op nacos.Operation, want int) {
	r.Helper()
	if got := len(r.Requests(op)); got != want {
		r.Errorf("got %d %s requests, want %d", got, op, want)
	}
}

// pass lets fake time go by, and everything that fell due in it finish.
func pass(period time.Duration) {
	time.Sleep(period)
	synctest.Wait()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err, kind error, words string) {
	tb.Helper()
	if !errors.Is(err, kind) || !strings.Contains(registrar.Cause(err), words) {
		tb.Errorf("got the error %v, want %q with the words %q", err, kind, words)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
