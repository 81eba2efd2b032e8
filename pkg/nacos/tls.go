package nacos

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// TLS holds PEM text. Printing, logging or marshalling it shows only which parts are set.
type TLS struct {
	// CA replaces the system's roots.
	CA string
	// Certificate and Key identify the client, for mutual TLS.
	Certificate, Key string
}

// String says which parts are set.
func (t TLS) String() string {
	return fmt.Sprintf("TLS(private CA: %t, client certificate: %t)", t.CA != "", t.Certificate != "")
}

// Format keeps the key from every verb of package fmt.
func (t TLS) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, t.String()) }

// MarshalText keeps the key from encoders and structured loggers.
func (t TLS) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// tlsConfig trusts the roots of all the given settings, and offers the first of their
// certificates whose issuer the server names.
func tlsConfig(settings ...TLS) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	var authorities []string
	for _, setting := range settings {
		if setting.CA != "" {
			authorities = append(authorities, setting.CA)
		}
		if setting.Certificate == "" && setting.Key == "" {
			continue
		}
		pair, err := tls.X509KeyPair([]byte(setting.Certificate), []byte(setting.Key))
		if err != nil {
			return nil, registrar.Errorf(registrar.ErrInvalid, "the client certificate and key (tls.crt, tls.key) must both be PEM, and belong together")
		}
		config.Certificates = append(config.Certificates, pair)
	}
	if len(authorities) == 0 {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	if len(authorities) < len(settings) {
		if system, err := x509.SystemCertPool(); err == nil {
			config.RootCAs = system
		}
	}
	for _, authority := range authorities {
		if !config.RootCAs.AppendCertsFromPEM([]byte(authority)) {
			return nil, registrar.Errorf(registrar.ErrInvalid, "the CA (ca.crt) holds no PEM certificate")
		}
	}
	return config, nil
}
