package wire

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func (s target) runConfigurations(t *testing.T) {
	tests := map[string]func(*testing.T){
		"a configuration comes and goes":       func(t *testing.T) { comesAndGoes(t, s.client(t), "public") },
		"the largest configuration is carried": s.largestConfigurationIsCarried,
	}
	if s.credentials != (nacos.Credentials{}) {
		tests["a configuration needs a login"] = s.configurationNeedsALogin
	}
	if s.tenant != (nacos.Credentials{}) {
		tests["a tenant has its own namespace's configurations"] = s.tenantHasItsConfigurations
	}
	together(t, tests)
}

func newConfiguration(namespace string) nacos.Configuration {
	return nacos.Configuration{Namespace: namespace, Group: "nacos-registrar-test", DataID: "wire." + rand.Text()}
}

func comesAndGoes(t *testing.T, client *nacos.Client, namespace string) {
	id := newConfiguration(namespace)
	awaitContent(t, client, id, "")
	for _, content := range []string{`{"a":"b+c&d=%41"}`, "蓝色\n\"é\" <\\>"} {
		must(t, client.WriteConfiguration(t.Context(), id, content))
		awaitContent(t, client, id, content)
	}
	for range 2 {
		must(t, client.DeleteConfiguration(t.Context(), id))
		awaitContent(t, client, id, "")
	}
}

func (s target) largestConfigurationIsCarried(t *testing.T) {
	client, id, tripled := s.client(t), newConfiguration("public"), strings.Repeat(`"`, nacos.MaxConfigurationBytes)
	must(t, client.WriteConfiguration(t.Context(), id, tripled))
	awaitContent(t, client, id, tripled)
	must(t, client.DeleteConfiguration(t.Context(), id))
}

func (s target) configurationNeedsALogin(t *testing.T) {
	anonymous := newClient(t, nacos.Config{URL: s.url})
	_, err := anonymous.ReadConfiguration(t.Context(), newConfiguration("public"))
	wantError(t, err, registrar.ErrUnauthorized, "requires a login")
	wantError(t, anonymous.WriteConfiguration(t.Context(), newConfiguration("public"), "x"), registrar.ErrUnauthorized, "requires a login")
}

func (s target) tenantHasItsConfigurations(t *testing.T) {
	client := newClient(t, nacos.Config{URL: s.url, Credentials: s.tenant})
	comesAndGoes(t, client, tenantNamespace)
	_, err := client.ReadConfiguration(t.Context(), newConfiguration("public"))
	wantError(t, err, registrar.ErrUnauthorized, "lacks rights on configuration")
	wantError(t, client.WriteConfiguration(t.Context(), newConfiguration("public"), "x"), registrar.ErrUnauthorized, "lacks rights on configuration")
}

// awaitContent allows for errors too: Nacos refuses a read that meets its copying of a write.
func awaitContent(t *testing.T, client *nacos.Client, id nacos.Configuration, want string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(interval / 2) {
		got, err := client.ReadConfiguration(t.Context(), id)
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the configuration is still %.100q (%v), want %.100q", got, err, want)
		}
	}
}
