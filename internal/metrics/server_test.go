package metrics

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// forget removes a server's series, and returns how many each of its counters had.
func forget(server Server) [3]int {
	declared.Delete(server)
	labels := prometheus.Labels{"server": string(server)}
	return [3]int{requests.DeletePartialMatch(labels), LeaseEnds.DeletePartialMatch(labels), OrphansRemoved.DeletePartialMatch(labels)}
}

func TestTheFirstRequestCreatesEveryCounterOfItsServer(t *testing.T) {
	Server("new").Request(nacos.OpProbe, time.Millisecond, nil)
	if got, want := forget("new"), [3]int{9 * 5, 4, 1}; got != want {
		t.Errorf("series of requests, lease ends and orphans: got %v, want %v", got, want)
	}
}

func TestRequestsAreCountedByTheKindOfTheirError(t *testing.T) {
	for _, test := range []struct {
		err  error
		want string
	}{
		{nil, "success"},
		{fmt.Errorf("wrapped: %w", registrar.ErrUnauthorized), "unauthorized"},
		{registrar.ErrInvalid, "invalid"},
		{registrar.ErrCanceled, "canceled"},
		{registrar.ErrClosed, "canceled"},
		{registrar.ErrUnavailable, "unavailable"},
		{errors.New("of no kind"), "unavailable"},
	} {
		Server("kinds").Request(nacos.OpHeartbeat, time.Millisecond, test.err)
		if got := testutil.ToFloat64(requests.WithLabelValues("kinds", "heartbeat", test.want)); got != 1 {
			t.Errorf("%v was counted %g times as %s", test.err, got, test.want)
		}
		forget("kinds")
	}
}
