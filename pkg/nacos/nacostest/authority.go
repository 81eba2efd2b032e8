package nacostest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Authority is a private CA that has issued one server certificate, for localhost, 127.0.0.1 and ::1,
// and one client certificate.
type Authority struct {
	client nacos.TLS
	server tls.Certificate
	roots  *x509.CertPool
}

// NewAuthority makes an authority that is unrelated to any other.
func NewAuthority() *Authority {
	root := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "nacostest " + rand.Text()},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	client := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "client"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, &root)
	authority := &Authority{
		roots: x509.NewCertPool(),
		server: issue(&x509.Certificate{
			Subject:     pkix.Name{CommonName: "server"},
			DNSNames:    []string{"localhost"},
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, &root),
		client: nacos.TLS{
			CA:          toPEM("CERTIFICATE", root.Leaf.Raw),
			Certificate: toPEM("CERTIFICATE", client.Leaf.Raw),
			Key:         toPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(client.PrivateKey))),
		},
	}
	authority.roots.AddCert(root.Leaf)
	return authority
}

// ClientTLS returns the CA, and the client's certificate and key.
func (a *Authority) ClientTLS() nacos.TLS { return a.client }

// SetAuthority rotates the certificates of a server that was started with TLS. Open connections go on.
func (s *Server) SetAuthority(authority *Authority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.authority = authority
}

func (s *Server) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A resumed session would hide a rotation.
	config := &tls.Config{Certificates: []tls.Certificate{s.authority.server}, SessionTicketsDisabled: true}
	if s.mutualTLS {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, s.authority.roots
	}
	return config, nil
}

// issue signs a certificate for a new key. With no issuer, it signs itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func toPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// must is for calls whose input this package fixes, so that an error is a bug in it.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
