package watch

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc/credentials"
)

// LoadCredentials returns mutual TLS from a folder laid out as a mounted Secret: tls.crt and tls.key
// are the client's, and ca.crt signs the server. Each new connection reads the first two again, so
// a renewed certificate needs no restart.
func LoadCredentials(dir string) (credentials.TransportCredentials, error) {
	loadPair := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		if err != nil {
			return nil, fmt.Errorf("loading tls.crt and tls.key from %q: %w", dir, err)
		}
		return &pair, nil
	}
	if _, err := loadPair(nil); err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("loading the server's authority: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("ca.crt in %q must hold a certificate in PEM", dir)
	}
	return credentials.NewTLS(&tls.Config{RootCAs: roots, GetClientCertificate: loadPair}), nil
}
