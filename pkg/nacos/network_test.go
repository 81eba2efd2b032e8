package nacos_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func listening(t *testing.T, settings nacos.TLS, options ...nacostest.Option) rig {
	server := nacostest.Start(t, options...)
	return rig{t, server, newClient(t, nacos.Config{URL: server.URL, API: nacos.APIV1, TLS: settings})}
}

func TestBadRepliesGiveTypedErrors(t *testing.T) {
	const echo = "echoed-secret"
	for name, test := range map[string]struct {
		serve http.HandlerFunc
		kind  error
		words string
	}{
		"HTML":  {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>", echo) }, registrar.ErrInvalid, "web page"},
		"empty": {func(http.ResponseWriter, *http.Request) {}, registrar.ErrInvalid, "is empty"},
		"other JSON": {
			func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"data":%q}`, echo) }, registrar.ErrInvalid, "not what Nacos sends",
		},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, echo)
		}, registrar.ErrUnavailable, "cut short"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(echo, 1000))
			}
		}, registrar.ErrInvalid, "larger than 64 KiB"},
		"redirect": {
			func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, "/"+echo, http.StatusTemporaryRedirect)
			}, registrar.ErrUnavailable, "redirects",
		},
		"throttled": {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, echo, http.StatusTooManyRequests) }, registrar.ErrUnavailable, "throttling"},
		"not HTTP": {func(w http.ResponseWriter, _ *http.Request) {
			if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintln(connection, echo)
				connection.Close()
			}
		}, registrar.ErrUnavailable, "does not answer in HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				test.serve(w, r)
			}))
			defer server.Close()
			for _, config := range []nacos.Config{{}, {API: nacos.APIV1}, {API: nacos.APIV3}, {API: nacos.APIV1, Credentials: alice}} {
				config.URL = server.URL
				_, err := rig{TB: t, client: newClient(t, config)}.registrar(nacos.Options{}).Register(t.Context(), pod(1))
				wantError(t, err, test.kind, test.words)
				if text := fmt.Sprintf("%+v %#v", err, err); strings.Contains(text, "secret") || strings.Contains(text, "127.0.0.1") || requests.Swap(0) != 1 {
					t.Errorf("%+v: the error quotes the exchange, or it took more than one request: %v", config, err)
				}
			}
		})
	}
}

func TestAGetIsNotReplayedOnABrokenConnection(t *testing.T) {
	r := listening(t, nacos.TLS{})
	must(t, r.check())
	r.Inject(nacostest.On(nacos.OpList), nacostest.LoseRequest().Times(1))
	_, err := r.client.List(t.Context(), orders)
	wantError(t, err, registrar.ErrUnavailable, "broke")
	r.wantRequests(nacos.OpList, 1)
}

func TestABurstOfConnectionsIsKeptBrieflyForReuse(t *testing.T) {
	const burst = 50
	var arrived sync.WaitGroup
	arrived.Add(burst)
	server := httptest.NewUnstartedServer(nacostest.New(nacostest.WithHook(func(nacostest.Request) {
		arrived.Done()
		arrived.Wait()
	})))
	closed := make(chan time.Time, burst)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- time.Now()
		}
	}
	server.Start()
	defer server.Close()
	client, began := newClient(t, nacos.Config{URL: server.URL, API: nacos.APIV1}), time.Now()
	for range burst {
		go func() { _, _ = client.List(t.Context(), orders) }()
	}
	for range burst {
		select {
		case at := <-closed:
			if at.Sub(began) < 2*time.Second {
				t.Fatal("a connection was closed at once")
			}
		case <-time.After(30 * time.Second):
			t.Fatal("an idle connection is still open")
		}
	}
}

func TestListsTenThousandInstances(t *testing.T) {
	r := newRig(t, nobody)
	metadata := map[string]string{"text": strings.Repeat("x", 1020)}
	for port := range 10_000 {
		r.Add(nacostest.Instance{Service: orders, IP: "127.0.0.1", Port: port + 1, Metadata: metadata})
	}
	if entries, err := r.client.List(t.Context(), orders); err != nil || len(entries) != 10_000 {
		t.Errorf("List = %d entries, %v", len(entries), err)
	}
}

func TestTLSFailuresNameTheFix(t *testing.T) {
	authority, stranger := nacostest.NewAuthority(), nacostest.NewAuthority()
	must(t, listening(t, authority.ClientTLS(), nacostest.WithMutualTLS(authority)).check())
	must(t, listening(t, nacos.TLS{CA: authority.ClientTLS().CA}, nacostest.WithTLS(authority)).check())
	wantError(t, listening(t, nacos.TLS{}, nacostest.WithTLS(authority)).check(), registrar.ErrUnavailable, "not trusted")
	wantError(t, listening(t, stranger.ClientTLS(), nacostest.WithTLS(authority)).check(), registrar.ErrUnavailable, "not trusted")
	// Under TLS 1.3 the refusal can lose a race with the closing of the connection, so the words vary.
	wantError(t, listening(t, nacos.TLS{CA: authority.ClientTLS().CA}, nacostest.WithMutualTLS(authority)).check(), registrar.ErrUnavailable, "")

	for url, words := range map[string]string{
		strings.Replace(nacostest.Start(t).URL, "http:", "https:", 1):                               "begin the URL with http://",
		strings.Replace(nacostest.Start(t, nacostest.WithTLS(authority)).URL, "https:", "http:", 1): "begin the URL with https://",
	} {
		_, err := newClient(t, nacos.Config{URL: url}).Check(t.Context())
		wantError(t, err, registrar.ErrUnavailable, words)
	}
}

func TestRotatingTheAuthorityFailsNoRequest(t *testing.T) {
	old, next := nacostest.NewAuthority(), nacostest.NewAuthority()
	r := listening(t, old.ClientTLS(), nacostest.WithMutualTLS(old))
	must(t, r.check())
	// Each request follows a change of settings or a dropping of idle connections, so it shakes hands anew.
	reconnects := func() error {
		r.client.Close()
		_, err := r.client.List(t.Context(), orders)
		return err
	}
	must(t, r.client.SetTLS(next.ClientTLS()))
	wantError(t, r.client.SetTLS(nacos.TLS{CA: "nonsense"}), registrar.ErrInvalid, "no PEM certificate")
	wantError(t, r.check(), registrar.ErrUnavailable, "not trusted")
	must(t, reconnects())
	r.SetAuthority(next)
	must(t, reconnects())
	must(t, r.check())
	r.SetAuthority(old)
	wantError(t, reconnects(), registrar.ErrUnavailable, "not trusted")
}
