package watch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// certFiles holds the contents of a certificate folder.
type certFiles struct{ cert, key, ca string }

// certDir rereads its files at each handshake, which costs far less than the handshake does.
// controller-runtime's certwatcher would not reload the CA.
type certDir struct {
	path string
	log  logr.Logger

	mu     sync.Mutex
	files  certFiles
	config *tls.Config
	// complaint is the last error logged, so that a broken folder is not reported at every handshake.
	complaint string
}

func mutualTLS(log logr.Logger, path string) (credentials.TransportCredentials, error) {
	dir := &certDir{path: path, log: log}
	if err := dir.reload(); err != nil {
		return nil, err
	}
	return credentials.NewTLS(&tls.Config{GetConfigForClient: dir.configForClient}), nil
}

// configForClient keeps the last good files while the folder is broken, as it is halfway through a renewal.
func (d *certDir) configForClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.reload(); err == nil {
		d.complaint = ""
	} else if err.Error() != d.complaint {
		d.complaint = err.Error()
		d.log.Error(err, "Keeping the watch stream's previous certificates", "folder", d.path)
	}
	return d.config, nil
}

func (d *certDir) reload() error {
	cert, certErr := os.ReadFile(filepath.Join(d.path, "tls.crt"))
	key, keyErr := os.ReadFile(filepath.Join(d.path, "tls.key"))
	ca, caErr := os.ReadFile(filepath.Join(d.path, "ca.crt"))
	if err := errors.Join(certErr, keyErr, caErr); err != nil {
		return fmt.Errorf("the folder must hold tls.crt, tls.key and ca.crt: %w", err)
	}
	files := certFiles{string(cert), string(key), string(ca)}
	if d.config != nil && files == d.files {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("tls.crt and tls.key must be a certificate and its key, in PEM: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(ca) {
		return errors.New("ca.crt must hold, in PEM, the certificate of the authority that signs clients")
	}
	d.files, d.config = files, &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{pair},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    authorities,
		// Every connection proves itself against the present ca.crt.
		SessionTicketsDisabled: true,
	}
	return nil
}

// identityOf returns the names in the caller's certificate, which a renewal keeps, or "" without TLS.
func identityOf(ctx context.Context) string {
	caller, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	info, ok := caller.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.PeerCertificates) == 0 {
		return ""
	}
	leaf := info.State.PeerCertificates[0]
	return fmt.Sprintf("subject=%q uri=%q dns=%q ip=%q email=%q",
		leaf.Subject, leaf.URIs, leaf.DNSNames, leaf.IPAddresses, leaf.EmailAddresses)
}
