package scaffold

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func FuzzOnlyAUsablePortIsChosen(f *testing.F) {
	for _, seed := range []string{"", "http", "80", "dns", "53", "053", "0", "65536", "+1"} {
		f.Add(seed)
	}
	declared := []corev1.ContainerPort{
		{Name: "http", ContainerPort: 80, Protocol: corev1.ProtocolTCP},
		{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP},
	}
	f.Fuzz(func(t *testing.T, wanted string) {
		port, err := choosePort(wanted, declared)
		usable := port == intstr.FromString("http") || (port.IntVal >= 1 && port.IntVal <= 65535 && port.IntVal != 53)
		if err == nil && !usable {
			t.Errorf("%q chose %s", wanted, &port)
		}
	})
}

func FuzzParseWorkload(f *testing.F) {
	for _, seed := range []string{"deployment/orders", "STS.apps/a", "deploy/", "deploy/a/b", "orders"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if kind, name, err := parseWorkload(arg); err == nil && (kind == "" || !strings.HasSuffix(arg, "/"+name) || strings.Count(arg, "/") != 1) {
			t.Errorf("%q was read as %q and %q", arg, kind, name)
		}
	})
}
