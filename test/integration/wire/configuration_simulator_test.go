//go:build !nacos

package wire

import (
	"testing"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func TestSimulatorConfigurations(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		t.Run(string(flavour), func(t *testing.T) {
			s := simulated(t, flavour, nacostest.WithUser("nacos", "nacos"), nacostest.WithTenant("tenant", "secret", tenantNamespace))
			if s.credentials = (nacos.Credentials{Username: "nacos", Password: "nacos"}); flavour != nacostest.RNacos088 {
				s.tenant = nacos.Credentials{Username: "tenant", Password: "secret"}
			}
			s.runConfigurations(t)
		})
	}
}
