package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNo ends a command that has printed its answer, when that answer is no.
var ErrNo = errors.New("the answer is no")

var errNoCRD = errors.New("nacos-registrar is not installed in this cluster (its CRDs are missing): install its chart, or choose another --context")

// Plain words an error as one line.
func (s *Session) Plain(err error) string {
	var transport *url.Error
	switch {
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case clientcmd.IsEmptyConfig(err):
		return "no cluster is configured: set KUBECONFIG, or give --kubeconfig"
	case apierrors.IsUnauthorized(err):
		return "the cluster does not accept your login: log in again, or choose another --context"
	case apierrors.IsForbidden(err):
		return "access denied: " + err.Error()
	case errors.As(err, &transport):
		return fmt.Sprintf("cannot reach the cluster at %s: %v", withoutLogin(s.host), transport.Err)
	default:
		return strings.TrimSpace(err.Error())
	}
}

func withoutLogin(host string) string {
	address, err := url.Parse(host)
	if err != nil || address.User == nil {
		return host
	}
	address.User = nil
	return address.String()
}
