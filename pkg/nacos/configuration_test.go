package nacos_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

var settings = nacos.Configuration{Namespace: "public", Group: "shop", DataID: "settings"}

func TestConfigurationsTakeEveryKindOfLogin(t *testing.T) {
	for _, flavour := range []nacostest.Flavour{nacostest.Nacos251, nacostest.Nacos303V1Off} {
		for _, login := range []struct {
			right, wrong nacos.Credentials
			option       nacostest.Option
		}{
			{alice, nacos.Credentials{Username: "alice", Password: "wrong"}, nacostest.WithUser(alice.Username, alice.Password)},
			{nacos.Credentials{AccessToken: "fixed"}, nacos.Credentials{AccessToken: "wrong"}, nacostest.WithAccessToken("fixed")},
			{nacos.Credentials{AccessKey: "ak", SecretKey: "sk"}, nacos.Credentials{AccessKey: "ak", SecretKey: "wrong"}, nacostest.WithAccessKey("ak", "sk")},
		} {
			bubble(t, string(flavour)+"/"+login.right.String(), func(t *testing.T) {
				r := newRig(t, login.right, login.option, nacostest.WithFlavour(flavour))
				for _, id := range []nacos.Configuration{settings, {Namespace: "prod", Group: "shop", DataID: "settings"}} {
					must(t, r.client.WriteConfiguration(t.Context(), id, id.Namespace))
					if got, err := r.client.ReadConfiguration(t.Context(), id); err != nil || got != id.Namespace || r.Configuration(id) != got {
						t.Errorf("read %q, %v from %s", got, err, id.Namespace)
					}
					must(t, r.client.DeleteConfiguration(t.Context(), id))
				}
				for _, request := range r.Requests(nacos.OpReadConfiguration, nacos.OpWriteConfiguration) {
					if query := request.Query; query.Has("signature") || query.Has("accessToken") || query.Has("content") {
						t.Errorf("the query is %s", query.Encode())
					}
				}
				stranger := newClient(t, nacos.Config{URL: r.URL, Credentials: login.wrong, Transport: r.Transport()})
				wantError(t, stranger.WriteConfiguration(t.Context(), settings, "x"), registrar.ErrUnauthorized, "")
			})
		}
	}
}

// The signatures are from: printf %s 'RESOURCE+946684800000' | openssl dgst -sha1 -hmac sk -binary | base64
func TestAnAccessKeySignsTheNamespaceTheGroupAndTheTime(t *testing.T) {
	for namespace, want := range map[string]string{"public": "4AtoeyyX+/COZ+woy71zHZWFlgM=", "prod": "h+SKd7F22nJGpjiN/U4wcx3NEmg="} {
		bubble(t, namespace, func(t *testing.T) {
			var header http.Header
			server := nacostest.New()
			client := newClient(t, nacos.Config{
				URL: server.URL, Credentials: nacos.Credentials{AccessKey: "ak", SecretKey: "sk"},
				Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
					header = r.Header
					return server.Transport().RoundTrip(r)
				}),
			})
			must(t, client.DeleteConfiguration(t.Context(), nacos.Configuration{Namespace: namespace, Group: "shop", DataID: "settings"}))
			if header.Get("Spas-AccessKey") != "ak" || header.Get("Timestamp") != "946684800000" || header.Get("Spas-Signature") != want {
				t.Errorf("the header is %v", header)
			}
		})
	}
}

func TestOnlyNacosCanSayThatAConfigurationIsAbsent(t *testing.T) {
	for name, test := range map[string]struct {
		flavour nacostest.Flavour
		fault   nacostest.Fault
		kind    error
		words   string
	}{
		"naming alone":       {nacostest.Nacos251, nacostest.Fail(http.StatusNotFound), registrar.ErrUnavailable, "no configuration service"},
		"naming alone on v3": {nacostest.Nacos303V1Off, nacostest.Fail(http.StatusNotFound), registrar.ErrUnavailable, "no configuration service"},
		"an empty reply":     {nacostest.Nacos251, nacostest.Reply(http.StatusOK, ""), registrar.ErrInvalid, "is empty"},
		"an empty envelope":  {nacostest.Nacos303V1Off, nacostest.Reply(http.StatusOK, `{"code":0,"data":{}}`), registrar.ErrInvalid, "not what Nacos sends"},
		"a write under way":  {nacostest.Nacos251, nacostest.Fail(http.StatusConflict), registrar.ErrUnavailable, "409"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, nacos.Credentials{}, nacostest.WithFlavour(test.flavour))
			if got, err := r.client.ReadConfiguration(t.Context(), settings); got != "" || err != nil {
				t.Errorf("an absent one reads as %q, %v", got, err)
			}
			r.Inject(nacostest.On(nacos.OpReadConfiguration), test.fault)
			_, err := r.client.ReadConfiguration(t.Context(), settings)
			wantError(t, err, test.kind, test.words)
			r.wantRequests(nacos.OpReadConfiguration, 2)
		})
	}
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	bubble(t, "before they are sent", func(t *testing.T) {
		r := newRig(t, nacos.Credentials{})
		wantError(t, r.client.WriteConfiguration(t.Context(), settings, " "), registrar.ErrInvalid, "not blank")
		wantError(t, r.client.WriteConfiguration(t.Context(), settings, strings.Repeat("x", nacos.MaxConfigurationBytes+1)), registrar.ErrInvalid, "512 KiB")
		wantError(t, r.client.DeleteConfiguration(t.Context(), nacos.Configuration{Namespace: "public", Group: "a&b", DataID: "c"}), registrar.ErrInvalid, "group")
		if sent := r.Requests(); len(sent) > 0 {
			t.Errorf("sent %v", sent)
		}
	})
	bubble(t, "when they are read", func(t *testing.T) {
		r := newRig(t, nacos.Credentials{})
		for _, size := range []int{nacos.MaxConfigurationBytes + 1, 10 * nacos.MaxConfigurationBytes} {
			r.SetConfiguration(settings, strings.Repeat("x", size))
			if _, err := r.client.ReadConfiguration(t.Context(), settings); !errors.Is(err, nacos.ErrConfigurationTooLarge) {
				t.Errorf("%d bytes: %v", size, err)
			}
		}
	})
	bubble(t, "when Nacos does not store them", func(t *testing.T) {
		r := newRig(t, nacos.Credentials{})
		r.Inject(nacostest.On(nacos.OpWriteConfiguration), nacostest.Reply(http.StatusOK, "false"))
		wantError(t, r.client.WriteConfiguration(t.Context(), settings, "x"), registrar.ErrUnavailable, "did not store")
	})
}
