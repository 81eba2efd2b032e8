package nacos_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/internal/recorded"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func answer(exchange recorded.Exchange, request *http.Request) (*http.Response, error) {
	raw := fmt.Sprintf("HTTP/1.1 %d Recorded\r\n\r\n%s", exchange.Status, exchange.Body)
	if exchange.Status == 0 {
		raw = exchange.Body
	}
	return http.ReadResponse(bufio.NewReader(strings.NewReader(raw)), request)
}

func TestFindsTheAPIOfEachRecordedServer(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		for _, scenario := range recorded.Scenarios(t, string(flavour)) {
			if !strings.HasSuffix(scenario.Name, "probe") {
				continue
			}
			client := newClient(t, nacos.Config{URL: "nacos.invalid", Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
				for _, exchange := range scenario.Exchanges {
					if exchange.Path == r.URL.Path {
						return answer(exchange, r)
					}
				}
				if strings.HasSuffix(r.URL.Path, "/state/readiness") { // No recording has it.
					return answer(recorded.Exchange{Status: http.StatusNotFound}, r)
				}
				return nil, errors.New("not recorded")
			})})
			want, wantErr := nacos.APIV1, error(nil)
			if flavour == nacostest.Nacos303V1Off {
				want = nacos.APIV3
			}
			if scenario.Auth {
				wantErr = registrar.ErrUnauthorized
			}
			if api, err := client.Check(t.Context()); api != want || !errors.Is(err, wantErr) {
				t.Errorf("%s, %s: Check = %q, %v, want %q, %v", flavour, scenario.Name, api, err, want, wantErr)
			}
		}
	}
}

// Each exchange that the adapter could have made is made again: it must send what the real server took,
// and understand what the real server said.
func TestMakesAndReadsTheRecordedExchanges(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		for _, scenario := range recorded.Scenarios(t, string(flavour)) {
			for _, exchange := range scenario.Exchanges {
				if op := operationOf(exchange); op != "" {
					bubble(t, fmt.Sprintf("%s/%s/%s", flavour, scenario.Name, exchange.Note), func(t *testing.T) { remake(t, op, exchange) })
				}
			}
		}
	}
}

func operationOf(e recorded.Exchange) nacos.Operation {
	switch {
	case strings.HasSuffix(e.Path, "/login"):
		return nacos.OpLogin
	case e.Query["groupName"] == "", e.Query["enabled"] != "":
		return "" // A probe, or an operator's edit.
	case strings.HasSuffix(e.Path, "/list"):
		return nacos.OpList
	case e.Method == http.MethodDelete:
		return nacos.OpDeregister
	case e.Method == http.MethodGet:
		return nacos.OpHeartbeat
	case e.Method == http.MethodPost && e.Query["heartBeat"] == "":
		return nacos.OpRegister
	case e.Query["ephemeral"] == "false":
		return "" // A persistent instance gets no beats.
	}
	return nacos.OpHeartbeat
}

// verdict is the error that a recorded reply stands for.
func verdict(op nacos.Operation, e recorded.Exchange) error {
	switch {
	case e.Status == http.StatusForbidden, op == nacos.OpLogin && e.Status != http.StatusOK && e.Status != http.StatusGone:
		return registrar.ErrUnauthorized
	case e.Status == http.StatusGone && op == nacos.OpHeartbeat:
		return nil
	case e.Status != http.StatusOK:
		return registrar.ErrUnavailable
	case strings.Contains(e.Body, `"code":20404`), strings.Contains(e.Body, `"code":21003`):
		return registrar.ErrInstanceGone
	case e.Body == "":
		return registrar.ErrInvalid
	}
	return nil
}

func remake(t *testing.T, op nacos.Operation, e recorded.Exchange) {
	config := nacos.Config{URL: "nacos.invalid", API: nacos.APIV1, Credentials: nacos.Credentials{
		Username: e.Form["username"], Password: e.Form["password"], AccessToken: strings.TrimPrefix(e.Headers["Authorization"], "Bearer "),
	}}
	if strings.Contains(e.Path, "/v3/") {
		config.API = nacos.APIV3
	}
	sent := 0
	config.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		if sent++; sent > 1 { // The probe after a login.
			return answer(recorded.Exchange{Status: http.StatusOK, Body: `{"hosts":[],"code":0,"data":[]}`}, r)
		}
		compareRequests(t, e, r)
		return answer(e, r)
	})
	r := rig{TB: t, client: newClient(t, config)}
	options, registration := inputOf(op, e)
	if err := nacos.Validate(options, registration); err != nil {
		if e.Query["serviceName"] != "bad-input" {
			t.Fatalf("the adapter refuses what the server took: %v", err)
		}
		return
	}

	var err error
	var lease registrar.InstanceLease
	switch with := r.registrar(options); op {
	case nacos.OpLogin:
		err = r.check()
	case nacos.OpList:
		var entries []nacos.Entry
		entries, err = r.client.List(t.Context(), options.Service)
		if len(entries) != strings.Count(e.Body, `"ip":`) || countHealthy(entries) != strings.Count(e.Body, `"healthy":true`) {
			t.Errorf("read %+v from %s", entries, e.Body)
		}
	case nacos.OpDeregister:
		err = with.Withdraw(t.Context(), registration)
	case nacos.OpRegister:
		lease, err = with.Register(t.Context(), registration)
	default:
		lease, err = with.Resume(t.Context(), registration)
		must(t, err)
		pass(cmp.Or(options.Timings.HeartbeatInterval, 5*time.Second))
		err = lease.Err()
	}
	if lease != nil {
		must(t, lease.(registrar.Releaser).Release(t.Context()))
	}
	if want := verdict(op, e); !errors.Is(err, want) || sent == 0 {
		t.Errorf("after %d requests, got %v, want %v", sent, err, want)
	}
}

func countHealthy(entries []nacos.Entry) (n int) {
	for _, entry := range entries {
		if entry.Healthy {
			n++
		}
	}
	return n
}

func metadataOf(encoded string) map[string]string {
	metadata := map[string]string{}
	_ = json.Unmarshal([]byte(encoded), &metadata) // One recording's is malformed on purpose.
	return metadata
}

func inputOf(op nacos.Operation, e recorded.Exchange) (nacos.Options, registrar.Registration) {
	options, registration, metadata := nacos.Options{Service: orders}, pod(1), metadataOf(e.Query["metadata"])
	if op == nacos.OpLogin {
		return options, registration
	}
	milliseconds := func(key string) time.Duration {
		n, _ := strconv.Atoi(metadata[key]) // Absent means the default.
		return time.Duration(n) * time.Millisecond
	}
	options = nacos.Options{
		Service: nacos.Service{
			Namespace: e.Query["namespaceId"], Group: e.Query["groupName"], Name: e.Query["serviceName"],
			Cluster: cmp.Or(e.Query["clusterName"], e.Query["clusters"]),
		},
		Persistent: e.Query["ephemeral"] == "false" || e.Method == http.MethodGet,
		Timings: nacos.Timings{
			HeartbeatInterval: milliseconds("preserved.heart.beat.interval"),
			HeartbeatTimeout:  milliseconds("preserved.heart.beat.timeout"),
			DeleteTimeout:     milliseconds("preserved.ip.delete.timeout"),
		},
	}
	instance := &registration.Instance
	instance.ID = cmp.Or(metadata[nacos.InstanceIDKey], instance.ID)
	instance.Endpoints[0].Address = cmp.Or(strings.Trim(e.Query["ip"], "[]"), instance.Endpoints[0].Address)
	options.BracketIPv6 = strings.HasPrefix(e.Query["ip"], "[")
	instance.Weight, _ = strconv.ParseFloat(cmp.Or(e.Query["weight"], "1"), 64)
	maps.DeleteFunc(metadata, func(key, _ string) bool { return nacos.IsReservedKey(key) })
	instance.Metadata = metadata
	return options, registration
}

func compareRequests(t *testing.T, e recorded.Exchange, r *http.Request) {
	if r.Method != e.Method || r.URL.Path != e.Path || r.Header.Get("Authorization") != e.Headers["Authorization"] {
		t.Errorf("sent %s %s with %v, recorded %s %s with %v", r.Method, r.URL.Path, r.Header, e.Method, e.Path, e.Headers)
	}
	query := r.URL.Query()
	if query.Has("beat") || query.Has("enabled") {
		t.Errorf("sent a full beat, or enabled: %v", query)
	}
	for key, want := range e.Query {
		// The detail call was recorded for an ephemeral instance, and is made for a persistent one.
		if key != "metadata" && query.Get(key) != want && (key != "ephemeral" || e.Method != http.MethodGet) {
			t.Errorf("sent %s=%q, recorded %q", key, query.Get(key), want)
		}
	}
	for key, want := range metadataOf(e.Query["metadata"]) {
		if got, ok := metadataOf(query.Get("metadata"))[key]; !ok || got != want {
			t.Errorf("sent the metadata %s=%q, recorded %q", key, got, want)
		}
	}
	if len(e.Form) > 0 {
		if form, err := io.ReadAll(r.Body); err != nil || string(form) != e.Form.Encode() {
			t.Errorf("sent the form %q (%v), recorded %q", form, err, e.Form.Encode())
		}
	}
}
