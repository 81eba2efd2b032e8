package watch

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

func TestOpenings(t *testing.T) {
	const (
		fullA   = "FULL_SNAPSHOT shop/a HTTP 10.0.0.1,"
		fullB   = "FULL_SNAPSHOT shop/b HTTP 10.0.0.2,"
		addedB  = "ENDPOINT_ADDED shop/b HTTP 10.0.0.2,"
		catalog = "SERVICE_ADDED shop/a,SERVICE_ADDED shop/b,"
		marker  = "SNAPSHOT_COMPLETE @hash:$H"
		both    = `filter {services: ["shop/a", "shop/b"]} `
	)
	for name, test := range map[string]struct {
		request, want string
		resend        bool
	}{
		"unset filter":       {``, fullA + fullB + catalog + marker, false},
		"empty filter":       {`filter {}`, catalog + marker, false},
		"named filter":       {`filter {services: ["shop/b", "shop/b", "shop/none", "malformed"]}`, fullB + catalog + marker, false},
		"current version":    {`last_version: "hash:$H"`, marker, false},
		"with a revision":    {`last_version: "7.$H"`, catalog + marker, false},
		"with local changes": {`last_version: "7+$H"`, catalog + marker, false},
		"other contents":     {`last_version: "hash:0123456789abcdef"`, fullA + fullB + catalog + marker, true},
		"a bare counter":     {`last_version: "7"`, fullA + fullB + catalog + marker, true},

		"partial":               {both + `partial_resume {version: "hash:$H" services: "shop/a"}`, addedB + marker + " extended", false},
		"partial to everything": {`partial_resume {version: "hash:$H" services: "shop/a"}`, addedB + marker + " extended", false},
		"partial, all held":     {`filter {services: "shop/a"} partial_resume {version: "hash:$H" services: "shop/a"}`, marker + " extended", false},
		"partial, other name":   {both + `partial_resume {version: "7.$H" services: "shop/a"}`, addedB + catalog + marker + " extended", false},
		"partial, stale":        {both + `partial_resume {version: "hash:0" services: "shop/a"}`, fullA + fullB + catalog + marker, true},
		"partial, no version":   {both + `partial_resume {services: "shop/a"}`, fullA + fullB + catalog + marker, false},
		"partial, overridden":   {both + `last_version: "hash:0" partial_resume {version: "hash:$H" services: "shop/a"}`, fullA + fullB + catalog + marker, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(_ *testing.T, r *replica) {
				fill := strings.NewReplacer("hash:$H", r.version(), "$H", strings.TrimPrefix(r.version(), "hash:")).Replace
				r.watch(fill(test.request)).expect(strings.Split(fill(test.want), ",")...)
				r.expectMetrics(map[bool]string{true: "resends_total=1 "}[test.resend] + "watchers=1")
			})
		})
	}
}

func TestNothingIsServedBeforeTheSnapshotIsComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t, 10)
		expectHealth := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
			t.Helper()
			for _, service := range []string{"", "aether.registrar.v1.RegistrarService"} {
				got, err := grpc_health_v1.NewHealthClient(r.dial()).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
				if err != nil || got.GetStatus() != want {
					t.Errorf("the health of %q is %v (%v), want %s", service, got, err, want)
				}
			}
		}
		r.list("a-0", "a", "10.0.0.1:80")
		early := r.watch("")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := r.client().ListAllEndpoints(ctx, &registrarv1.ListAllEndpointsRequest{})
		expectStatus(t, err, codes.DeadlineExceeded, "")
		expectHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)

		r.list("a-1", "a", "10.0.0.2:80")
		r.MarkSynced()
		early.expect("FULL_SNAPSHOT shop/a HTTP 10.0.0.1", "FULL_SNAPSHOT shop/a HTTP 10.0.0.2",
			"SERVICE_ADDED shop/a", "SNAPSHOT_COMPLETE @"+r.version())
		expectHealth(grpc_health_v1.HealthCheckResponse_SERVING)
	})
}

func TestAChangeIsInTheOpeningOrTheStreamButNeverBoth(t *testing.T) {
	const added = 300
	inBubble(t, func(t *testing.T, r *replica) {
		var streams []*stream
		var group sync.WaitGroup
		for i := range added {
			if i%(added/10) == 0 {
				streams = append(streams, r.watch(`filter {services: "shop/a"}`))
			}
			group.Go(func() { r.list(fmt.Sprint("new-", i), "a", addressOf(i)) })
		}
		group.Wait()
		for _, s := range streams {
			seen := map[string]bool{}
			for version := ""; version != r.version(); {
				event, err := s.Recv()
				check(t, err)
				if ip := event.GetEndpoint().GetIp(); seen[ip] {
					t.Fatalf("%s came twice", ip)
				} else if ip != "" {
					seen[ip] = true
				}
				version = event.GetVersion()
			}
			if len(seen) != added+1 {
				t.Errorf("saw %d endpoints, want %d", len(seen), added+1)
			}
		}
	})
}

func addressOf(i int) string { return fmt.Sprintf("10.1.%d.%d:80", i/256, i%256) }
