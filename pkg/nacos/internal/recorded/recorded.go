// Package recorded holds requests and replies that were recorded from real servers, for tests.
//
// Each file in testdata is one server. A scenario starts without its service. Where it has auth, the
// users were nacos/nacos and guest/guest-password, who has no roles, and tokens lived for 10 s.
// Tokens read TOKEN_1, TOKEN_2 and so on. In the scenario "persistent", nothing listened on 127.0.4.2.
package recorded

import (
	"embed"
	"encoding/json"
	"net/url"
	"testing"
)

//go:embed testdata/*.json
var files embed.FS

// Scenario is a series of exchanges in the order of sending.
type Scenario struct {
	Name      string     `json:"name"`
	Auth      bool       `json:"auth"`
	Exchanges []Exchange `json:"exchanges"`
}

// Exchange is one request and its reply.
type Exchange struct {
	// Note says what was tried, not what happened.
	Note         string            `json:"note"`
	WaitBeforeMS int               `json:"wait_before_ms"`
	Method       string            `json:"method"`
	Path         string            `json:"path"`
	Query        Params            `json:"query"`
	Headers      map[string]string `json:"headers"`
	Form         Params            `json:"form"`
	// Status 0 is a malformed status line, which Body then holds.
	Status int    `json:"status"`
	Body   string `json:"body"`
}

// Params are decoded parameters.
type Params map[string]string

// Encode returns them as they were sent.
func (p Params) Encode() string {
	values := url.Values{}
	for key, value := range p {
		values.Set(key, value)
	}
	return values.Encode()
}

// Scenarios returns the recordings of one server, named as its simulator's flavour is.
func Scenarios(tb testing.TB, server string) []Scenario {
	tb.Helper()
	var scenarios []Scenario
	data, err := files.ReadFile("testdata/" + server + ".json")
	if err == nil {
		err = json.Unmarshal(data, &scenarios)
	}
	if err != nil || len(scenarios) == 0 {
		tb.Fatalf("no recordings of %s: %v", server, err)
	}
	return scenarios
}
