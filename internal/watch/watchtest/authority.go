// Package watchtest makes the certificates and registrations that the watch stream's tests and benchmark need.
package watchtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Authority is a certificate authority that lasts a day. Like the rest of the package, it panics
// when the standard library cannot make a key or a certificate.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Identity is a certificate, its key, and the authority that it trusts, each in PEM.
type Identity struct{ Cert, Key, CA []byte }

// NewAuthority returns an authority that nothing trusts yet.
func NewAuthority() *Authority {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := templateFor("authority " + rand.Text())
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &Authority{certificate: must(x509.ParseCertificate(der)), key: key}
}

// Issue returns a new identity for a client or a server, valid for 127.0.0.1 and the DNS names.
func (a *Authority) Issue(commonName string, dnsNames ...string) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := templateFor(commonName)
	template.DNSNames, template.IPAddresses = dnsNames, []net.IP{net.IPv4(127, 0, 0, 1)}
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return Identity{
		Cert: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))),
		Key:  encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		CA:   encode("CERTIFICATE", a.certificate.Raw),
	}
}

func templateFor(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: commonName},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
}

// WriteDir writes tls.crt, tls.key and ca.crt into a folder.
func (i Identity) WriteDir(dir string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "tls.crt"), i.Cert, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.key"), i.Key, 0o600),
		os.WriteFile(filepath.Join(dir, "ca.crt"), i.CA, 0o600))
}

// ClientTLS returns the settings of a client with this identity.
func (i Identity) ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(i.CA)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{must(tls.X509KeyPair(i.Cert, i.Key))}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
