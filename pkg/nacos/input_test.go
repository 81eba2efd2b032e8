package nacos_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

var goodURLs = map[string]string{
	"nacos:8848":                "http://nacos:8848/nacos",
	"HTTP://Nacos.Ns:8848/\n":   "http://nacos.ns:8848/nacos",
	"https://nacos/nacos/":      "https://nacos/nacos",
	"nacos/Registry//v":         "http://nacos/Registry/v",
	"[FD00:0::1]:08848":         "http://[fd00::1]:8848/nacos",
	"a:8848, b:8848":            "http://a:8848/nacos,http://b:8848/nacos",
	" b:8848 ; a:8848, b:8848,": "http://a:8848/nacos,http://b:8848/nacos",
	"a, b:80, http://c":         "http://a:8848/nacos,http://b:80/nacos,http://c/nacos",
	"nacos:8848/.":              "http://nacos:8848/.",
}

func TestNormalizeURL(t *testing.T) {
	for raw, want := range goodURLs {
		if got, err := nacos.NormalizeURL(raw); got != want || err != nil {
			t.Errorf("NormalizeURL(%q) = %q, %v, want %q", raw, got, err, want)
		}
	}
	for raw, words := range map[string]string{
		"": "needs a host", "fd00::1": "", "grpc://nacos": "http://", "nacos:99999": "port", "a:1,u:hunter2@b": "credentials",
		"http://u:hunter2@nacos": "credentials", "u:hunter2@nacos": "credentials", "u:hunter2": "look like",
		"nacos?accessToken=hunter2": "query", "nacos/nacos/#/login": "fragment", "nacos/a b": "path", strings.Repeat("a", 5000): "too long",
	} {
		_, err := nacos.NormalizeURL(raw)
		wantError(t, err, registrar.ErrInvalid, words)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func TestNewClientRefuses(t *testing.T) {
	for words, config := range map[string]nacos.Config{
		"Auto, V1 or V3":    {API: "v2"},
		"only one of":       {Credentials: nacos.Credentials{Username: "a", Password: "b", AccessToken: "c"}},
		"both a username":   {Credentials: nacos.Credentials{Password: "b"}},
		"both an accessKey": {Credentials: nacos.Credentials{AccessKey: "a"}},
		"visible ASCII":     {Credentials: nacos.Credentials{AccessToken: "a\r\nX-Injected: b"}},
		"not encrypted":     {URL: "http://nacos.invalid", TLS: nacostest.NewAuthority().ClientTLS()},
		"no PEM":            {TLS: nacos.TLS{CA: "x"}},
		"belong together":   {TLS: nacos.TLS{Key: "x"}},
	} {
		if config.URL == "" {
			config.URL = "https://nacos.invalid"
		}
		_, err := nacos.NewClient(config)
		wantError(t, err, registrar.ErrInvalid, words)
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	config := nacos.Config{Credentials: nacos.Credentials{Password: "hunter2", AccessToken: "hunter2", SecretKey: "hunter2"}, TLS: nacos.TLS{Key: "hunter2"}}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %d", config, &config, config, config.Credentials, config.TLS)
	must(t, json.NewEncoder(&out).Encode(config))
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", config, "credentials", config.Credentials)
	if strings.Contains(out.String(), "hunter2") {
		t.Error(out.String())
	}
}

func TestValidate(t *testing.T) {
	type input struct {
		nacos.Options
		*registrar.Instance
	}
	text := func(s string) func(*input) { return func(i *input) { i.Metadata = map[string]string{"k": s} } }
	const room = 1024 - 84 - len("5000"+"30000"+"60000") - len(nacos.InstanceIDKey) - 41 - len("k")
	for _, test := range []struct {
		words string // empty for valid input
		edit  func(*input)
	}{
		{"", text(strings.Repeat("x", room))},
		{"remove 1", text(strings.Repeat("x", room-1) + "😀")},
		{"in a URL", text(strings.Repeat("中", room))},
		{"UTF-8", text("\xff")},
		{"no key may be empty", func(i *input) { i.Metadata = map[string]string{"": "v"} }},
		{`"enableClientBeat" is reserved`, func(i *input) { i.Metadata = map[string]string{"preserved.x": "", "enableClientBeat": ""} }},
		{"at most 10000", func(i *input) { i.Weight = 10001 }},
		{"", func(i *input) { i.Service.Name = "a+b&c%41/é@" }},
		{"set the group", func(i *input) { i.Service.Name = "a@@b" }},
		{"begin with @", func(i *input) { i.Service.Name = "@a" }},
		{"Chinese", func(i *input) { i.Service.Name = "订单" }},
		{"1 to 512", func(i *input) { i.Service.Name = strings.Repeat("a", 513) }},
		{"group", func(i *input) { i.Service.Group = "a@@b" }},
		{"namespace", func(i *input) { i.Service.Namespace = "" }},
		{"cluster", func(i *input) { i.Service.Cluster = "a_b" }},
		{"at least", func(i *input) { i.Timings.HeartbeatInterval = -1 }},
		{"must be below", func(i *input) { i.Timings.HeartbeatInterval = 30 * time.Second }},
		{"must not be above", func(i *input) { i.Timings.HeartbeatTimeout = 61 * time.Second }},
		{"at most 3m", func(i *input) { i.Timings.DeleteTimeout = 181 * time.Second }},
		{"must be written 127.0.0.1", func(i *input) { i.Endpoints[0].Address = "::ffff:127.0.0.1" }},
	} {
		registration := pod(1)
		given := input{nacos.Options{Service: orders}, &registration.Instance}
		test.edit(&given)
		if err := nacos.Validate(given.Options, registration); test.words == "" {
			must(t, err)
		} else {
			wantError(t, err, registrar.ErrInvalid, test.words)
		}
	}
}

func FuzzNormalizeURL(f *testing.F) {
	for raw := range goodURLs {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		once, err := nacos.NormalizeURL(raw)
		if err != nil {
			wantError(t, err, registrar.ErrInvalid, "")
		} else if twice, err := nacos.NormalizeURL(once); twice != once && len(once) <= 2048 {
			t.Errorf("%q became %q, and then %q (%v)", raw, once, twice, err)
		}
	})
}

// Whatever is not refused beforehand must reach Nacos unchanged.
func FuzzRegistration(f *testing.F) {
	f.Add("a+b&c%41", "k&ip=1", "中\"\\\n😀", "::1", 0.5)
	f.Fuzz(func(t *testing.T, service, key, value, address string, weight float64) {
		options, given := nacos.Options{Service: orders}, pod(1)
		options.Service.Name, given.Instance.Endpoints[0].Address = service, address
		given.Instance.Weight, given.Instance.Metadata = weight, map[string]string{key: value}
		if err := nacos.Validate(options, given); err != nil {
			wantError(t, err, registrar.ErrInvalid, "")
			return
		}
		r := newRig(t, nobody)
		_, err := r.registrar(options).Register(t.Context(), given)
		must(t, err)
		if got, ok := r.Instance(options.Service, address, 8080); !ok || got.Weight != weight || !maps.Equal(got.Metadata, nacos.PublishedMetadata(options, given.Instance)) {
			t.Errorf("Nacos holds %+v", r.AllInstances())
		}
	})
}

// Every reader of replies must give success or a typed error that does not quote the body.
func FuzzReplies(f *testing.F) {
	for _, body := range []string{
		"ok", `{"code":10200}`, `{"code":0,"data":"ok"}`, `{"code":0,"data":[null]}`, `{"hosts":[{"ip":"a","clusterName":"DEFAULT"}]}`,
		`{"accessToken":"t","tokenTtl":9223372036854775807}`, `{"accessToken":"t","tokenTtl":1}`, "echoed-secret",
	} {
		f.Add(http.StatusOK, body)
	}
	f.Add(http.StatusInternalServerError, "caused: echoed-secret;")
	f.Fuzz(func(t *testing.T, status int, body string) {
		transport := transportFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: status, ContentLength: -1, Body: io.NopCloser(strings.NewReader(body))}, nil
		})
		synctest.Test(t, func(t *testing.T) {
			for _, config := range []nacos.Config{{}, {API: nacos.APIV1}, {API: nacos.APIV3}, {API: nacos.APIV1, Credentials: alice}} {
				config.URL, config.Transport = "nacos.invalid", transport
				r := rig{TB: t, client: newClient(t, config)}
				beating, reading := r.resume(nacos.Options{}, 1), r.resume(nacos.Options{Persistent: true}, 2)
				pass(10 * time.Second)
				_, listErr := r.client.List(t.Context(), orders)
				for _, err := range []error{listErr, r.check(), beating.Err(), reading.Err(), reading.Close(t.Context())} {
					if _, typed := errors.AsType[*registrar.Error](err); err != nil && (!typed || strings.Contains(err.Error(), "secret")) {
						t.Errorf("got %#v", err)
					}
				}
			}
		})
	})
}
