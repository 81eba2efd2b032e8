package watch

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

func dirWith(t *testing.T, identity watchtest.Identity) string {
	dir := t.TempDir()
	check(t, identity.WriteDir(dir))
	return dir
}

func connect(t *testing.T, address string, creds credentials.TransportCredentials) registrarv1.RegistrarServiceClient {
	conn, err := watch.Dial(address, creds)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return registrarv1.NewRegistrarServiceClient(conn)
}

func credentialsOf(identity watchtest.Identity) credentials.TransportCredentials {
	return credentials.NewTLS(identity.ClientTLS())
}

// secureReplica is a synced, empty replica with mutual TLS, on loopback.
type secureReplica struct {
	*replica
	t            *testing.T
	address, dir string
}

func serveSecurely(t *testing.T, authority *watchtest.Authority) secureReplica {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	dir := dirWith(t, authority.Issue("server"))
	r := serve(t, listener, Options{CertDir: dir, MaxWatchers: 10})
	r.MarkSynced()
	return secureReplica{r, t, listener.Addr().String(), dir}
}

// call makes one call on a new connection.
func (r secureReplica) call(creds credentials.TransportCredentials) error {
	_, err := connect(r.t, r.address, creds).ListAllEndpoints(r.t.Context(), &registrarv1.ListAllEndpointsRequest{})
	return err
}

func TestOnlyClientsOfTheAuthorityGetIn(t *testing.T) {
	authority := watchtest.NewAuthority()
	r := serveSecurely(t, authority)
	member := authority.Issue("member")
	check(t, r.call(credentialsOf(member)))

	stranger := watchtest.NewAuthority().Issue("member")
	stranger.CA = member.CA
	strangerCreds, err := watch.LoadCredentials(dirWith(t, stranger))
	check(t, err)
	for _, creds := range []credentials.TransportCredentials{
		insecure.NewCredentials(),
		credentials.NewTLS(&tls.Config{RootCAs: member.ClientTLS().RootCAs}),
		strangerCreds,
	} {
		expectStatus(t, r.call(creds), codes.Unavailable, "")
	}
}

func TestOnlyTheSameIdentityReplacesAStream(t *testing.T) {
	authority := watchtest.NewAuthority()
	r := serveSecurely(t, authority)
	open := func(identity watchtest.Identity) *stream {
		return openStream(t, connect(t, r.address, credentialsOf(identity)), `node_name: "n"`).opened()
	}
	first := open(authority.Issue("agent"))
	open(authority.Issue("gateway"))
	open(authority.Issue("agent", "another.example"))
	r.expectMetrics("watchers=3")

	open(authority.Issue("agent")) // A renewal: the same names, another key.
	expectStatus(t, first.ending(), codes.DataLoss, "a newer stream")
	r.expectMetrics("drops_total/replaced=1 watchers=3")
}

func TestCertificatesAndTheAuthorityReload(t *testing.T) {
	old, next := watchtest.NewAuthority(), watchtest.NewAuthority()
	r := serveSecurely(t, old)
	open := openStream(t, connect(t, r.address, credentialsOf(old.Issue("client"))), "filter {}").opened()

	renewed := next.Issue("server")
	check(t, os.WriteFile(filepath.Join(r.dir, "tls.crt"), renewed.Cert, 0o600))
	check(t, r.call(credentialsOf(old.Issue("client")))) // Halfway, the old files still serve.

	check(t, renewed.WriteDir(r.dir))
	check(t, r.call(credentialsOf(next.Issue("client"))))
	outdated := old.Issue("client")
	outdated.CA = renewed.CA
	clientDir := dirWith(t, outdated)
	creds, err := watch.LoadCredentials(clientDir)
	check(t, err)
	expectStatus(t, r.call(creds), codes.Unavailable, "")
	check(t, next.Issue("client").WriteDir(clientDir))
	check(t, r.call(creds))

	r.list("a-0", "a", "10.0.0.1:80")
	open.expect("SERVICE_ADDED shop/a @" + r.version())
}

func TestABrokenFolderIsRefusedAtStart(t *testing.T) {
	identity := watchtest.NewAuthority().Issue("server")
	for want, dir := range map[string]string{
		"must hold tls.crt, tls.key and ca.crt": t.TempDir(),
		"a certificate and its key":             dirWith(t, watchtest.Identity{Cert: identity.CA, Key: identity.Key, CA: identity.CA}),
		"ca.crt must hold":                      dirWith(t, watchtest.Identity{Cert: identity.Cert, Key: identity.Key, CA: identity.Key}),
	} {
		_, err := NewServer(logr.Discard(), "east", Options{CertDir: dir, MaxWatchers: 1})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "--watch-cert-dir") {
			t.Errorf("got %v, want an error with the flag and %q", err, want)
		}
	}
}
