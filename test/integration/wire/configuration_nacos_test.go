//go:build nacos

package wire

import (
	"testing"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
)

func TestNacosConfigurations(t *testing.T) {
	realServer(t, nacosserver.Options{Auth: true, Config: true}).runConfigurations(t)
}
