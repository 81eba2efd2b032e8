package nacos_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// trio is a cluster of the members a, b and c.
type trio struct {
	rig
	hosts nacostest.Hosts
}

func newTrio(t *testing.T, config nacos.Config, options ...nacostest.Option) *trio {
	c, server := &trio{}, nacostest.New(options...)
	for _, name := range []string{"a", "b", "c"} {
		c.hosts.Set(name, server.Transport())
	}
	config.URL, config.Transport = "a:8848, b:8848, c:8848", &c.hosts
	c.rig = rig{t, server, newClient(t, config)}
	return c
}

// wantLists sends twelve lists, and checks how many each member got and how many failed.
func (c *trio) wantLists(want [3]int, wantFailed int) {
	c.Helper()
	sent := func() [3]int { return [3]int{c.hosts.Sent("a"), c.hosts.Sent("b"), c.hosts.Sent("c")} }
	sent()
	failed := 0
	for range 12 {
		if _, err := c.client.List(c.Context(), orders); err != nil {
			failed++
		}
	}
	if got := sent(); got != want || failed != wantFailed {
		c.Errorf("the members got %v lists, of which %d failed; want %v and %d", got, failed, want, wantFailed)
	}
}

func faulty(fault nacostest.Fault) http.RoundTripper {
	server := nacostest.New()
	server.Inject(nacostest.On(), fault)
	return server.Transport()
}

func TestRequestsKeepAwayFromAMemberThatFailsItsProbe(t *testing.T) {
	for words, transport := range map[string]func() http.RoundTripper{
		"refused":        func() http.RoundTripper { return nil },
		"hangs":          func() http.RoundTripper { return nacostest.Silence{} },
		"still starting": func() http.RoundTripper { return faulty(nacostest.Reply(503, "server is STARTINGnow")) },
		"does not have":  func() http.RoundTripper { return faulty(nacostest.Fail(http.StatusNotFound)) },
		"same token key": func() http.RoundTripper { return faulty(nacostest.Reply(403, "token invalid!")) },
	} {
		bubble(t, words, func(t *testing.T) {
			c := newTrio(t, nacos.Config{Credentials: alice}, nacostest.WithUser(alice.Username, alice.Password))
			must(t, c.check())
			c.hosts.Set("b", transport())
			started := time.Now()
			if must(t, c.check()); time.Since(started) > time.Second {
				t.Errorf("the check took %s of fake time", time.Since(started))
			}
			if b := c.client.Members()[1]; b.URL != "http://b:8848/nacos" || !strings.Contains(registrar.Cause(b.Err), words) {
				t.Errorf("the member is %+v", b)
			}
			c.wantLists([3]int{6, 0, 6}, 0)
			c.hosts.Set("b", c.Transport())
			c.wantLists([3]int{6, 0, 6}, 0)
			must(t, c.check())
			c.wantLists([3]int{4, 4, 4}, 0)
		})
	}
}

func TestAClusterIsOneServer(t *testing.T) {
	for _, api := range []nacos.API{nacos.APIAuto, nacos.APIV1} {
		bubble(t, "with one login, at a member that answers: "+string(api), func(t *testing.T) {
			c := newTrio(t, nacos.Config{API: api, Credentials: alice}, nacostest.WithUser(alice.Username, alice.Password))
			c.hosts.Set("a", nacostest.Silence{})
			c.hosts.Set("b", nacostest.Silence{})
			must(t, c.check())
			c.hosts.Set("a", c.Transport())
			must(t, c.check())
			c.wantLists([3]int{6, 0, 6}, 0)
			c.wantRequests(nacos.OpLogin, 1)
		})
	}
	bubble(t, "where a failed heartbeat ends its lease, and is not sent again", func(t *testing.T) {
		c := newTrio(t, nacos.Config{})
		lease := c.register(nacos.Options{}, 1)
		c.hosts.Set("b", nil)
		c.hosts.Sent("b")
		pass(time.Minute)
		wantError(t, lease.Err(), registrar.ErrUnavailable, "refused")
		if toB, others := c.hosts.Sent("b"), len(c.Requests(nacos.OpHeartbeat)); toB != 1 || others > 2 {
			t.Errorf("b got %d heartbeats, and the others %d", toB, others)
		}
		c.wantLists([3]int{6, 0, 6}, 0)
	})
	bubble(t, "whose members can change under a lease", func(t *testing.T) {
		c := newTrio(t, nacos.Config{})
		must(t, c.client.SetMembers("a:8848"))
		lease := c.register(nacos.Options{}, 1)
		must(t, c.client.SetMembers("b:8848,a:8848"))
		c.wantLists([3]int{12, 0, 0}, 0)
		must(t, c.check())
		must(t, c.client.SetMembers("b:8848"))
		c.hosts.Set("a", nil)
		pass(time.Minute)
		must(t, lease.Err())
		wantError(t, c.client.SetMembers("https://b:8848"), registrar.ErrInvalid, "https")
	})
	bubble(t, "that fails a check only when all its members do", func(t *testing.T) {
		c := newTrio(t, nacos.Config{})
		c.Stop()
		wantError(t, c.check(), registrar.ErrUnavailable, "refused")
	})
}

func TestANacos3ThatIsStartingFailsTheCheck(t *testing.T) {
	const starting = `{"code":30000,"message":"config and naming not in readiness","data":null}`
	for name, test := range map[string]struct {
		readiness nacostest.Fault
		fails     bool
	}{
		"said with 200":        {nacostest.Reply(http.StatusOK, starting), true},
		"said with 500":        {nacostest.Reply(http.StatusInternalServerError, starting), true},
		"ready":                {nacostest.Reply(http.StatusOK, `{"code":0,"message":"success","data":"ok"}`), false},
		"only config lags":     {nacostest.Reply(http.StatusOK, `{"code":30000,"message":"config not in readiness"}`), false},
		"a gateway refuses it": {nacostest.Fail(http.StatusForbidden), false},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, nacos.Credentials{}, nacostest.WithFlavour(nacostest.Nacos303V1Off))
			r.Inject(func(r nacostest.Request) bool { return strings.HasSuffix(r.Path, "/state/readiness") }, test.readiness)
			if test.fails {
				wantError(t, r.check(), registrar.ErrUnavailable, "still starting")
			} else {
				must(t, r.check())
			}
		})
	}
}
