//go:build nacos

package wire

import (
	"net/http"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
)

func TestNacos(t *testing.T) { realServer(t, nacosserver.Options{}).run(t) }

func TestNacosWithLogin(t *testing.T) {
	realServer(t, nacosserver.Options{Auth: true, TokenTTL: 10 * time.Second}).run(t)
}

func realServer(t *testing.T, options nacosserver.Options) target {
	server, err := nacosserver.FromEnvWith(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	t.Log("testing against", server.Name)

	s := target{url: server.URL, credentials: server.Credentials, revives: server.RNacos, dropsIdle: server.RNacos, mixesModes: server.RNacos}
	if server.External {
		// Its version is unknown. 1.4 mixes modes, and Nacos 3 has retired the call below.
		s.mixesModes = true
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(detailRequest(t, server.URL))
		must(t, err)
		must(t, response.Body.Close())
		s.lacksDetail = response.StatusCode == http.StatusGone || response.StatusCode == http.StatusNotImplemented
		return s
	}
	s.tokenTTL = options.TokenTTL
	s.restart = func(t *testing.T, whileStarting func()) {
		must(t, server.Stop())
		whileStarting()
		must(t, server.Resume(t.Context()))
	}
	return s
}

func detailRequest(t *testing.T, url string) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/v1/ns/instance?serviceName=none&ip=127.0.0.1&port=9", nil)
	must(t, err)
	return request
}
