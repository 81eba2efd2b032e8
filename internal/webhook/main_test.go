package webhook

import (
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

// cluster is shared, and has room for one webhook configuration, so tests that use it take turns.
var cluster *testenv.Cluster

type suite struct{ *testing.M }

func (s suite) Run() int {
	var err error
	if cluster, err = testenv.StartCluster(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer cluster.Stop() //nolint:errcheck // The results are in.
	return s.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
