package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"
)

const day = 24 * time.Hour

var hosts = []string{"webhook.system.svc"}

func verify(certificate *tls.Certificate, bundle []byte, host string, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

// A replica or an API server may be a whole step behind the other.
func TestRenewalNeverBreaksTrust(t *testing.T) {
	const step = 12 * time.Hour
	start := time.Now()
	ring, err := keyring{}.renewed(hosts, start)
	check(t, err)
	served := map[string]bool{}
	for now := start; now.Before(start.Add(3 * lifetime)); now = now.Add(step) {
		earlier := ring
		ring, err = readKeyring(ring.secretData(), hosts, now).renewed(hosts, now)
		check(t, err)
		check(t, verify(ring.serving(now), ring.caBundle(), hosts[0], now))
		check(t, verify(ring.serving(now), earlier.caBundle(), hosts[0], now))
		check(t, verify(earlier.serving(now.Add(-step)), ring.caBundle(), hosts[0], now))
		served[ring.serving(now).Leaf.SerialNumber.String()] = true
	}
	if len(served) != 4 {
		t.Errorf("served %d certificates in three years, want one for each 275 days", len(served))
	}
}

func TestUnusableCertificatesAreReplaced(t *testing.T) {
	now := time.Now()
	issued := func(hosts []string, at time.Time) []byte {
		pair, err := issue(hosts, at)
		check(t, err)
		return pair.encoded
	}
	for name, stored := range map[string][]byte{
		"expired":          issued(hosts, now.Add(-lifetime-day)),
		"not yet valid":    issued(hosts, now.Add(day)),
		"for another name": issued([]string{"old.system.svc"}, now),
		"cut short":        issued(hosts, now)[:600],
	} {
		ring, err := readKeyring(map[string][]byte{secretKeys[0]: stored}, hosts, now).renewed(hosts, now)
		check(t, err)
		if err := verify(ring.serving(now), ring.caBundle(), hosts[0], now); err != nil || len(ring) != 1 {
			t.Errorf("%s: the ring holds %d certificates, and serves one that gives %v", name, len(ring), err)
		}
	}
}

func FuzzReadKeyring(f *testing.F) {
	now := time.Now()
	pair, err := issue(hosts, now)
	check(f, err)
	f.Add(pair.encoded, []byte("-----BEGIN CERTIFICATE-----"))
	f.Fuzz(func(t *testing.T, current, next []byte) {
		ring, err := readKeyring(map[string][]byte{secretKeys[0]: current, secretKeys[1]: next}, hosts, now).renewed(hosts, now)
		check(t, err)
		if again := readKeyring(ring.secretData(), hosts, now); len(again) != len(ring) || !ring[0].usable(hosts, now) {
			t.Errorf("stored %d certificates, and read back %d", len(ring), len(again))
		}
	})
}
