package nacos_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func loginRig(t *testing.T) rig {
	return newRig(t, alice, nacostest.WithUser(alice.Username, alice.Password), nacostest.WithTokenTTL(time.Minute))
}

func TestCheck(t *testing.T) {
	bubble(t, "is one request once connected", func(t *testing.T) {
		r := loginRig(t)
		must(t, r.check())
		r.ClearRequests()
		must(t, r.client.SetCredentials(nacos.Credentials{Username: "alice\n", Password: "old-secret\r\n"}))
		must(t, r.check())
		if requests := r.Requests(); len(requests) != 1 {
			t.Errorf("got %v", requests)
		}
	})
	bubble(t, "fails while Nacos starts, and keeps the API", func(t *testing.T) {
		r := newRig(t, nobody)
		must(t, r.check())
		r.SetStarting(true)
		api, err := r.client.Check(t.Context())
		wantError(t, err, registrar.ErrUnavailable, "still starting")
		if api != nacos.APIV1 {
			t.Errorf("the API is %q", api)
		}
	})
	bubble(t, "passes a user who lacks rights, whose registration fails", func(t *testing.T) {
		r := newRig(t, alice, nacostest.WithGuest(alice.Username, alice.Password))
		must(t, r.check())
		_, err := r.registrar(nacos.Options{}).Register(t.Context(), pod(1))
		wantError(t, err, registrar.ErrUnauthorized, "lacks rights")
		must(t, r.check())
		r.wantRequests(nacos.OpLogin, 1)
	})
	bubble(t, "logs in again when the token is void", func(t *testing.T) {
		r := loginRig(t)
		must(t, r.check())
		r.RevokeTokens()
		must(t, r.check())
		r.wantRequests(nacos.OpLogin, 2)
	})
	bubble(t, "follows an upgrade past v1, and so do leases", func(t *testing.T) {
		r := loginRig(t)
		lease := r.register(nacos.Options{}, 1)
		r.SetFlavour(nacostest.Nacos303V1Off)
		r.RevokeTokens()
		if api, err := r.client.Check(t.Context()); api != nacos.APIV3 || err != nil {
			t.Errorf("Check = %q, %v", api, err)
		}
		pass(5 * time.Minute)
		must(t, lease.Err())
	})
	bubble(t, "keeps to an API that was chosen", func(t *testing.T) {
		server := nacostest.New()
		_, err := newClient(t, nacos.Config{URL: server.URL, API: nacos.APIV3, Transport: server.Transport()}).Check(t.Context())
		wantError(t, err, registrar.ErrUnavailable, "the API version")
	})
}

func TestLogin(t *testing.T) {
	bubble(t, "is shared by all who need it, even when it fails", func(t *testing.T) {
		r := loginRig(t)
		r.OnRequest(func(nacostest.Request) { time.Sleep(time.Second) })
		r.Inject(nacostest.On(nacos.OpLogin), nacostest.Fail(503).Times(1))
		with := r.registrar(nacos.Options{})
		for range 2 {
			var callers sync.WaitGroup
			for n := range 50 {
				callers.Go(func() { _, _ = with.Register(t.Context(), pod(n)) })
			}
			callers.Wait()
		}
		r.OnRequest(nil)
		r.wantRequests(nacos.OpProbe, 1)
		r.wantRequests(nacos.OpLogin, 2)
		r.wantRequests(nacos.OpRegister, 50)
	})
	bubble(t, "goes on for others when its first caller gives up", func(t *testing.T) {
		r := loginRig(t)
		r.Inject(nacostest.On(nacos.OpLogin), nacostest.Hang().Times(1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() { _, _ = r.client.Check(ctx) }()
		synctest.Wait()
		must(t, r.check())
	})
	bubble(t, "is renewed early, through failures, until Close", func(t *testing.T) {
		r := loginRig(t)
		lease := r.register(nacos.Options{}, 1)
		r.Inject(nacostest.On(nacos.OpLogin), nacostest.LoseRequest().Times(5))
		pass(10 * time.Minute)
		must(t, lease.Err())
		logins := r.Requests(nacos.OpLogin)
		if len(logins) > 30 || logins[len(logins)-1].Token != "" {
			t.Errorf("%d logins, the last with the token %q", len(logins), logins[len(logins)-1].Token)
		}
		must(t, lease.Close(t.Context()))
		r.client.Close()
		pass(10 * time.Minute)
		r.wantRequests(nacos.OpLogin, len(logins))
	})
	bubble(t, "that keeps failing ends leases without using the expired token", func(t *testing.T) {
		r := loginRig(t)
		lease := r.register(nacos.Options{}, 1)
		r.SetPassword("alice", "new-secret")
		pass(2 * time.Minute)
		wantError(t, lease.Err(), registrar.ErrUnauthorized, "check the username and password")
		for _, beat := range r.Requests(nacos.OpHeartbeat) {
			if beat.Outcome != nacostest.Accepted {
				t.Errorf("a beat was %s", beat.Outcome)
			}
		}
	})
}

func TestRotationEndsNoLease(t *testing.T) {
	renewed := nacos.Credentials{Username: "alice", Password: "new-secret"}
	bubble(t, "a password, in the client first", func(t *testing.T) {
		r := loginRig(t)
		lease := r.register(nacos.Options{}, 1)
		must(t, r.client.SetCredentials(renewed))
		pass(10 * time.Minute)
		wantError(t, r.check(), registrar.ErrUnauthorized, "refused the login")
		r.SetPassword("alice", "new-secret")
		pass(10 * time.Minute)
		must(t, r.check())
		must(t, lease.Err())
	})
	bubble(t, "a password, in Nacos first", func(t *testing.T) {
		r := loginRig(t)
		lease := r.register(nacos.Options{}, 1)
		r.SetPassword("alice", "new-secret")
		pass(45 * time.Second)
		must(t, r.client.SetCredentials(renewed))
		pass(10 * time.Minute)
		must(t, lease.Err())
	})
	for name, test := range map[string]struct {
		old, next       nacos.Credentials
		server          nacostest.Option
		addNew, dropOld func(rig)
	}{
		"a fixed token": {
			nacos.Credentials{AccessToken: "old"}, nacos.Credentials{AccessToken: "new"}, nacostest.WithAccessToken("old"),
			func(r rig) { r.SetAccessTokens("old", "new") }, func(r rig) { r.SetAccessTokens("new") },
		},
		"an access key": {
			nacos.Credentials{AccessKey: "old", SecretKey: "s1"}, nacos.Credentials{AccessKey: "new", SecretKey: "s2"}, nacostest.WithAccessKey("old", "s1"),
			func(r rig) { r.SetAccessKey("new", "s2") }, func(r rig) { r.SetAccessKey("old", "") },
		},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, test.old, test.server)
			lease := r.register(nacos.Options{}, 1)
			must(t, r.client.SetCredentials(test.next))
			pass(time.Minute)
			wantError(t, r.check(), registrar.ErrUnauthorized, "Nacos refused")
			test.addNew(r)
			pass(time.Minute)
			test.dropOld(r)
			pass(time.Minute)
			must(t, r.check())
			must(t, lease.Err())
		})
	}
}

func TestSignsAsMSEExpects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nacos.Credentials{AccessKey: "ak", SecretKey: "sk"})
		r.register(nacos.Options{}, 1)
		// From: printf %s "$data" | openssl dgst -sha1 -hmac sk -binary | base64
		const data, signature = "946684800000@@DEFAULT_GROUP@@orders", "/DcS5jLtHf4S1tDxOPEoOPQJJbY="
		if query := r.Requests(nacos.OpRegister)[0].Query; query.Get("ak") != "ak" || query.Get("data") != data || query.Get("signature") != signature {
			t.Errorf("sent %v", query)
		}
	})
}

type observations struct {
	mu     sync.Mutex
	ops    []nacos.Operation
	failed int
	late   int
}

func (o *observations) Request(op nacos.Operation, _ time.Duration, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ops = append(o.ops, op)
	if err != nil {
		o.failed++
	}
}

func (o *observations) HeartbeatLate(time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.late++
}

func TestObserverSeesEveryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, seen := nacostest.New(), &observations{}
		r := rig{t, server, newClient(t, nacos.Config{URL: server.URL, Credentials: nacos.Credentials{Username: "nacos", Password: "nacos"}, Observer: seen, Transport: server.Transport()})}
		r.register(nacos.Options{}, 1)
		r.Restart()
		pass(time.Minute)
		if want := []nacos.Operation{nacos.OpProbe, nacos.OpLogin, nacos.OpRegister, nacos.OpHeartbeat}; !slices.Equal(seen.ops, want) || seen.failed != 1 || seen.late != 1 {
			t.Errorf("saw %v, %d failed, %d timed", seen.ops, seen.failed, seen.late)
		}
	})
}
