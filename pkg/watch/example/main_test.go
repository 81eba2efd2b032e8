package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/internal/watch"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestExampleFollowsAServiceOverMutualTLS(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	authority, serverDir, clientDir := watchtest.NewAuthority(), t.TempDir(), t.TempDir()
	check(authority.Issue("server").WriteDir(serverDir))
	check(authority.Issue("client").WriteDir(clientDir))
	server, err := watch.NewServer(logr.Discard(), "test", watch.Options{CertDir: serverDir, MaxWatchers: 1})
	check(err)
	server.Set(watchtest.Registration("orders-0", "orders", "10.0.0.1:8080"))
	server.Set(watchtest.Registration("users-0", "users", "10.0.0.2:8080"))
	server.MarkSynced()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)

	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	printed, out := io.Pipe()
	defer printed.Close()
	group.Go(func() { out.CloseWithError(server.Serve(ctx, listener)) })
	group.Go(func() {
		out.CloseWithError(run(ctx, []string{"--address", listener.Addr().String(), "--cert-dir", clientDir, "shop/orders"}, out))
	})

	lines := bufio.NewScanner(printed)
	expect := func(want string) {
		t.Helper()
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("printed %q (%v), want %q", lines.Text(), lines.Err(), want)
		}
	}
	expect("shop/orders, endpoints: 1")
	expect("  10.0.0.1 ports [8080] weight 1024")
	server.Delete(types.NamespacedName{Namespace: watchtest.Namespace, Name: "orders-0"})
	expect("shop/orders, endpoints: 0")
}

func TestExampleRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--insecure":            "give --address",
		"--address 127.0.0.1:1": "either --cert-dir or --insecure",
		"--address 127.0.0.1:1 --cert-dir missing": "tls.crt",
		"--address 127.0.0.1:1 --insecure orders":  "<Kubernetes namespace>/<Nacos service>",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
