package nacostest_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/internal/recorded"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestAnswersAsTheRealServersDid(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		for _, scenario := range recorded.Scenarios(t, string(flavour)) {
			t.Run(string(flavour)+"/"+scenario.Name, func(t *testing.T) { replay(t, flavour, scenario) })
		}
	}
}

func replay(t *testing.T, flavour nacostest.Flavour, scenario recorded.Scenario) {
	now := time.Unix(1798190044, 0) // 2.3.1 derives one reply from the time of its recording.
	options := []nacostest.Option{nacostest.WithFlavour(flavour), nacostest.WithClock(func() time.Time { return now })}
	if flavour != nacostest.RNacos088 {
		options = append(options, nacostest.WithListLag(800*time.Millisecond))
	}
	if scenario.Auth {
		options = append(options, nacostest.WithUser("nacos", "nacos"), nacostest.WithGuest("guest", "guest-password"), nacostest.WithTokenTTL(10*time.Second))
	}
	server := nacostest.New(options...)
	server.SetAccessTokens("TOKEN_1") // An administrator's login was not recorded. Recorded ones take the name over.
	tokens := map[string]string{}

	for _, exchange := range scenario.Exchanges {
		now = now.Add(time.Duration(exchange.WaitBeforeMS) * time.Millisecond)
		if flavour != nacostest.RNacos088 { // It had not probed yet.
			server.SetProbeResult(nacos.Service{Group: "shop", Name: "persistent"}, "127.0.4.2", 8080, false)
		}
		status, body := send(t, server, exchange, tokens)
		if exchange.Status == 0 {
			exchange.Body = ""
		}
		want, got := essence(exchange.Body), essence(body)
		if strings.HasPrefix(got.AccessToken, nacostest.TokenPrefix) && strings.HasPrefix(want.AccessToken, "TOKEN_") {
			tokens["Bearer "+want.AccessToken] = "Bearer " + got.AccessToken
			got.AccessToken = want.AccessToken
		}
		if diff := cmp.Diff(want, got); diff != "" || status != exchange.Status {
			t.Errorf("%s: status %d, recorded %d; body (-recorded +simulated):\n%s", exchange.Note, status, exchange.Status, diff)
		}
	}
}

func send(t *testing.T, server *nacostest.Server, exchange recorded.Exchange, tokens map[string]string) (status int, body string) {
	url := "http://nacos.invalid" + exchange.Path + "?" + exchange.Query.Encode()
	request, err := http.NewRequestWithContext(t.Context(), exchange.Method, url, strings.NewReader(exchange.Form.Encode()))
	must(t, err)
	for name, value := range exchange.Headers {
		if granted, ok := tokens[value]; ok {
			value = granted
		}
		request.Header.Set(name, value)
	}
	response, err := server.Transport().RoundTrip(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(data)
}

// meaning is a reply without its timestamps, its checksums and the fields that no client reads.
type meaning struct {
	Text                                  string
	Code, ClientBeatInterval, TokenTTL    int64
	Status, Data                          json.RawMessage
	LightBeatEnabled, GlobalAdmin         bool
	Error, Message, AccessToken, Username string
	Path, IP, ClusterName                 string
	Weight                                float64
	Healthy                               bool
	Metadata                              map[string]string
	Hosts                                 []host
}

type host struct {
	IP, ClusterName             string
	Port                        int
	Weight                      float64
	Healthy, Enabled, Ephemeral bool
	Metadata                    map[string]string
}

func essence(body string) meaning {
	var m meaning
	if json.Unmarshal([]byte(body), &m) != nil {
		return meaning{Text: body}
	}
	if strings.HasPrefix(string(m.Data), "[") && json.Unmarshal(m.Data, &m.Hosts) == nil {
		m.Data = nil
	}
	if m.Hosts != nil {
		m.Metadata = nil // The service's own.
	}
	slices.SortFunc(m.Hosts, func(a, b host) int { return strings.Compare(a.IP, b.IP) })
	return m
}
