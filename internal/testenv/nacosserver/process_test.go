package nacosserver

import (
	"errors"
	"io"
	"testing"

	"go.uber.org/goleak"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Wait returns only when every holder of the output pipe is gone, so a survivor would hang this test.
func TestClosingTheLifelineKillsGrandchildren(t *testing.T) {
	output, log := io.Pipe()
	started, err := startProcess([]string{"sh", "-c", "sleep 600 & echo; wait"}, log)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	started.kill()
	if started.err == nil {
		t.Error("the process ended by itself")
	}
}

func TestAFailureKeepsTheLastWords(t *testing.T) {
	started, err := startProcess([]string{"sh", "-c", "echo no Maven >&2; exit 1"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	<-started.exited
	started.kill()
	if started.err == nil || started.lastWords() != "no Maven\n" {
		t.Errorf("got %v and %q", started.err, started.lastWords())
	}
}

func TestFromEnvTakesAnExternalServer(t *testing.T) {
	t.Setenv("NACOS_URL", nacostest.Start(t, nacostest.WithUser("me", "secret")).URL+"/")
	t.Setenv("NACOS_USERNAME", "me")
	t.Setenv("NACOS_PASSWORD", "wrong")
	if _, err := FromEnv(t.Context(), false); err == nil {
		t.Error("a wrong password was taken")
	}
	t.Setenv("NACOS_PASSWORD", "secret")
	server, err := FromEnv(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	if !server.External || !errors.Is(server.Stop(), ErrExternal) || server.Close() != nil {
		t.Errorf("got %+v", server)
	}
}
