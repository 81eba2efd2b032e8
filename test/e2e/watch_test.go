//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc/credentials"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

const watchSecret = "watch-tls"

var watchAuthority = watchtest.NewAuthority()

func createWatchSecret(t *testing.T) {
	t.Helper()
	server := watchAuthority.Issue("server")
	check(t, api.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: watchSecret},
		Data:       map[string][]byte{"tls.crt": server.Cert, "tls.key": server.Key, "ca.crt": server.CA},
	}))
}

func watchStream(t *testing.T) {
	address := forwardWatchPort(t)
	settings := watchAuthority.Issue("agent").ClientTLS()
	watcher := follow(t, address, settings, nil)
	testenv.Eventually(t, func() error {
		var got []string
		for _, endpoint := range watcher.Endpoints(watch.ServiceName(appNamespace, string(three))) {
			got = append(got, endpoint.GetIp())
		}
		slices.Sort(got)
		if want := addresses(three.pods(t)); !slices.Equal(got, want) {
			return fmt.Errorf("the stream holds %v, want %v", got, want)
		}
		return nil
	})

	listRoutes(t)

	ctx, refused := context.WithCancelCause(t.Context())
	defer refused(nil)
	if follow(t, address, &tls.Config{RootCAs: settings.RootCAs}, refused).WaitReady(ctx) == nil {
		t.Error("a client with no certificate was served")
	}
}

// listRoutes has the plugin find the chart's Service, and forward a port to it.
func listRoutes(t *testing.T) {
	certs := t.TempDir()
	check(t, watchAuthority.Issue("operator").WriteDir(certs))
	t.Setenv("PATH", filepath.Dir(kubectlPath)+string(os.PathListSeparator)+os.Getenv("PATH"))
	if output, err := run(pluginPath, "routes", "--cert-dir", certs, "--server-name", "127.0.0.1"); err != nil {
		t.Errorf("kubectl nacos routes: %v\n%s", err, output)
	}
}

func follow(t *testing.T, address string, settings *tls.Config, onError func(error)) *watch.Client {
	t.Helper()
	connection, err := watch.Dial(address, credentials.NewTLS(settings))
	check(t, err)
	watcher, err := watch.NewClient(connection, watch.Options{Filter: watch.All(), OnError: onError})
	check(t, err)
	done := make(chan error, 1)
	go func() { done <- watcher.Run(t.Context()) }()
	t.Cleanup(func() {
		check(t, <-done)
		check(t, connection.Close())
	})
	return watcher
}

// forwardWatchPort returns a loopback address that leads to the chart's Service.
func forwardWatchPort(t *testing.T) (address string) {
	t.Helper()
	forward := command(t.Context(), kubectlPath, "port-forward", "--namespace", systemNamespace, "--address", "127.0.0.1", "service/"+release+"-watch", ":watch")
	output, err := forward.StdoutPipe()
	check(t, err)
	check(t, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() }) // The end of the test kills it.
	line, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	_, err = fmt.Sscanf(line, "Forwarding from %s", &address)
	check(t, err)
	return address
}
