package webhook

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"
)

// A successor is trusted for months before it is served, and its predecessor for a day after, so no
// replica or API server that lags behind ever meets a certificate that it does not trust.
const (
	lifetime     = 365 * 24 * time.Hour
	renewBefore  = 90 * 24 * time.Hour
	retireBefore = 24 * time.Hour
	clockSkew    = time.Hour
)

// secretKeys are the Secret's entries, oldest first. Each holds a certificate and its key.
var secretKeys = []string{"current.pem", "next.pem"}

// keyring holds one self-signed certificate, or two around a renewal, oldest first. Each is its own
// root, so there is no CA key that could sign anything else.
type keyring []keyPair

type keyPair struct {
	tls.Certificate
	encoded []byte
}

// readKeyring keeps what is usable now for all the hosts, and ignores the rest.
func readKeyring(data map[string][]byte, hosts []string, now time.Time) keyring {
	var ring keyring
	for _, key := range secretKeys {
		if pair, err := parseKeyPair(data[key]); err == nil && pair.usable(hosts, now) {
			ring = append(ring, pair)
		}
	}
	return ring
}

// renewed adds a certificate when the newest is missing or near its end.
func (r keyring) renewed(hosts []string, now time.Time) (keyring, error) {
	if len(r) > 0 && r[len(r)-1].remaining(now) > renewBefore {
		return r, nil
	}
	pair, err := issue(hosts, now)
	if err != nil {
		return nil, err
	}
	return slices.Concat(r[max(len(r)-1, 0):], keyring{pair}), nil
}

// serving returns the oldest certificate that is not about to expire. The ring must be renewed.
func (r keyring) serving(now time.Time) *tls.Certificate {
	if r[0].remaining(now) > retireBefore {
		return &r[0].Certificate
	}
	return &r[len(r)-1].Certificate
}

func (r keyring) caBundle() []byte {
	var bundle []byte
	for _, pair := range r {
		bundle = append(bundle, encodeCertificate(pair.Leaf.Raw)...)
	}
	return bundle
}

func (r keyring) secretData() map[string][]byte {
	data := make(map[string][]byte, len(r))
	for i, pair := range r {
		data[secretKeys[i]] = pair.encoded
	}
	return data
}

func (p keyPair) remaining(now time.Time) time.Duration { return p.Leaf.NotAfter.Sub(now) }

func (p keyPair) usable(hosts []string, now time.Time) bool {
	return !now.Before(p.Leaf.NotBefore) && p.remaining(now) > 0 &&
		!slices.ContainsFunc(hosts, func(host string) bool { return p.Leaf.VerifyHostname(host) != nil })
}

func parseKeyPair(encoded []byte) (keyPair, error) {
	certificate, err := tls.X509KeyPair(encoded, encoded)
	return keyPair{Certificate: certificate, encoded: encoded}, err
}

func issue(hosts []string, now time.Time) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "nacos-registrar webhook"},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return keyPair{}, err
	}
	return parseKeyPair(append(encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...))
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
