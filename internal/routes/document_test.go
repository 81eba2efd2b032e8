package routes

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

const (
	storedProjection = `{"service":"shop/orders","version":"2026-01-02T12:00:00.000000000Z","routes":[{` +
		`"matches":[{"prefix":"/v2","headers":[{"name":"lane","value":"blue"}]}],` +
		`"backends":[{"service":"shop/next","cluster":"next.shop.mesh.test","weight":10}],"timeout":"2s"}]}`
	// stored is format 1. Other clusters read it, so it must never change.
	stored = `{"formatVersion":1,"projections":[` + storedProjection + `]}`
)

func TestFormatOne(t *testing.T) {
	want := projection(t, `service: "shop/orders" version: "2026-01-02T12:00:00.000000000Z" routes {timeout {seconds: 2}
		matches {prefix: "/v2" headers {name: "lane" value: "blue"}} backends {service: "shop/next" cluster: "next.shop.mesh.test" weight: 10}}`)
	if got := Encode([]*Projection{want}); got != stored {
		t.Errorf("got %s", got)
	}
	want.OriginCluster = "east"
	got, refusal := Decode(strings.Replace(stored, `"version"`, `"originCluster":"west","version"`, 1), "east")
	if diff := cmp.Diff([]*Projection{want}, got, protocmp.Transform()); diff != "" {
		t.Error(refusal, diff)
	}
	if got, refusal := Decode(Encode(nil), "east"); len(got) > 0 || refusal.Present() {
		t.Errorf("an empty document gives %v, %v", got, refusal)
	}
}

func TestABadDocumentIsRefusedWholeAndNeverQuoted(t *testing.T) {
	for _, test := range []struct{ from, to, words string }{
		{stored, `<html>SECRET`, "JSON object"},
		{stored, `{"formatVersion":1}`, "JSON object"},
		{`"formatVersion":1,`, ``, "JSON object"},
		{storedProjection, `null`, "projections[0]"},
		{storedProjection, storedProjection + "," + storedProjection, "projections[1].service has an earlier"},
		{`"timeout"`, `"SECRET"`, "field that is unknown"},
		{`"version"`, `"serviceFilter":{"name":"SECRET"},"version"`, "serviceFilter"},
		{`shop/orders`, `SECRET`, "NAMESPACE/NAME"},
		{`shop/orders`, `shop/SECRET\u001b`, "NAMESPACE/NAME"},
		{`00.000000000Z`, `00Z`, "version must"},
		{`"prefix":"/v2"`, `"regex":"(SECRET"`, "routes[0].matches[0].regex"},
		{`"prefix":"/v2"`, `"prefix":"/v2","exact":"/"`, "exclude each other"},
		{`"/v2"`, `"/SECRET?"`, "matches[0].prefix"},
		{`"blue"`, `"SECRET\r\n"`, "headers[0].value"},
		{`"lane"`, `":SECRET"`, "headers[0].name"},
		{`"matches":[`, `"matches":[` + strings.Repeat(`{"prefix":"/"},`, 8), "1 to 8 items"},
		{`"shop/next"`, `"bank/next"`, "backends[0].service"},
		{`next.shop.`, `next.bank.`, "backends[0].cluster"},
		{`"weight":10`, `"weight":0`, "weight above 0"},
		{`"weight":10`, `"weight":4294967295`, "backends[0].weight"},
		{`"2s"`, `"-2s"`, "timeout"},
	} {
		got, refusal := Decode(strings.Replace(stored, test.from, test.to, 1), "east")
		if got != nil || refusal.Reason != v1alpha1.PeerMalformed || !strings.Contains(refusal.Message, test.words) || strings.Contains(refusal.Message, "SECRET") {
			t.Errorf("%.60s: got %v, %+v, want %q", test.to, got, refusal, test.words)
		}
	}
	if _, refusal := Decode(`{"projections":{},"formatVersion":2}`, "east"); refusal.Reason != v1alpha1.PeerUnknownFormat {
		t.Errorf("format 2: %+v", refusal)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(stored)
	f.Fuzz(func(t *testing.T, text string) {
		first, refusal := Decode(text, "east")
		if refusal.Present() {
			return
		}
		second, refusal := Decode(Encode(first), "east")
		if diff := cmp.Diff(first, second, protocmp.Transform()); diff != "" {
			t.Error(refusal, diff)
		}
	})
}

func TestVersions(t *testing.T) {
	at := func(prefix string, offset time.Duration) *Projection {
		return projection(t, `service: "shop/orders" version: "`+version(noon.Add(offset))+`" routes {matches {prefix: "`+prefix+`"}}`)
	}
	for name, test := range map[string]struct {
		known []*Projection
		want  string
	}{
		"new":                      {nil, "2026-01-02T12:00:00.000000000Z"},
		"unchanged":                {[]*Projection{at("/", -time.Hour)}, "2026-01-02T11:00:00.000000000Z"},
		"changed":                  {[]*Projection{at("/old", -time.Hour)}, "2026-01-02T12:00:00.000000000Z"},
		"changed back":             {[]*Projection{at("/old", -time.Minute), at("/", -time.Hour)}, "2026-01-02T12:00:00.000000000Z"},
		"the last clock was ahead": {[]*Projection{at("/old", time.Hour)}, "2026-01-02T13:00:00.000000001Z"},
		"damaged":                  {[]*Projection{at("/", 1000*time.Hour)}, "2026-01-02T12:00:00.000000000Z"},
	} {
		if got := Stamp([]*Projection{at("/", 0)}, test.known, noon.In(time.FixedZone("", 8*3600)))[0].GetVersion(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
