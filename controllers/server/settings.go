// Package server keeps one connection to each Nacos, probes it, and reports on its NacosServer.
package server

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// ID is a NacosServer at one URL. Editing the URL makes a new ID. If the two share a member, they name
// one [Connection]. Otherwise live leases keep the old one.
type ID struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// ShareMember reports whether two normalized URLs have a member in common, and so are one Nacos.
func ShareMember(a, b string) bool {
	return a == b || slices.ContainsFunc(strings.Split(a, ","), func(member string) bool { return slices.Contains(strings.Split(b, ","), member) })
}

// Service is one cluster of one service on one server.
type Service struct {
	Server ID
	nacos.Service
}

// Settings say how to reach a server. They name Secrets, and hold nothing secret.
type Settings struct {
	ID
	API        nacos.API `json:"api,omitempty"`
	AuthSecret string    `json:"authSecret,omitempty"`
	TLSSecret  string    `json:"tlsSecret,omitempty"`
}

// SettingsOf reads a NacosServer's spec.
func SettingsOf(object *v1alpha1.NacosServer) (Settings, kube.Cause) {
	raw, secure := object.Spec.URL, object.Spec.TLS != nil
	if first, _, _ := strings.Cut(strings.ReplaceAll(raw, ";", ","), ","); secure && !strings.Contains(first, "://") {
		raw = "https://" + strings.TrimSpace(raw)
	}
	url, err := nacos.NormalizeURL(raw)
	if err != nil {
		return Settings{}, kube.Because(v1alpha1.ReasonServerInvalid, "Correct spec.url of NacosServer %q: %s.", object.Name, registrar.Cause(err))
	}
	if secure && !strings.HasPrefix(url, "https://") {
		return Settings{}, kube.Because(v1alpha1.ReasonServerInvalid,
			"NacosServer %q has spec.tls, but its spec.url is not https. Change the URL, or remove spec.tls.", object.Name)
	}
	return Settings{
		ID:         ID{Name: object.Name, URL: url},
		API:        nacos.API(object.Spec.API),
		AuthSecret: object.Spec.Auth.SecretName(),
		TLSSecret:  object.Spec.TLS.SecretName(),
	}, kube.Cause{}
}

// SecretKeys lists the keys that are ever read from a Secret.
func SecretKeys() []string {
	return []string{
		v1alpha1.SecretKeyUsername, v1alpha1.SecretKeyPassword, v1alpha1.SecretKeyAccessToken,
		v1alpha1.SecretKeyAccessKey, v1alpha1.SecretKeySecretKey,
		v1alpha1.SecretKeyCA, v1alpha1.SecretKeyCertificate, v1alpha1.SecretKeyPrivateKey,
	}
}

// Secrets reads the Secrets in the controller's namespace.
type Secrets struct {
	Reader    client.Reader
	Namespace string
}

// applyCredentials gives the client the login in the named Secret. If that is missing or unusable, the
// client keeps the login that it has, so that no lease ends.
func (s Secrets) applyCredentials(ctx context.Context, name string, to *nacos.Client) kube.Cause {
	values, cause := s.read(ctx, name)
	if cause.Present() {
		return cause
	}
	credentials := nacos.Credentials{
		Username:    values[v1alpha1.SecretKeyUsername],
		Password:    values[v1alpha1.SecretKeyPassword],
		AccessToken: values[v1alpha1.SecretKeyAccessToken],
		AccessKey:   values[v1alpha1.SecretKeyAccessKey],
		SecretKey:   values[v1alpha1.SecretKeySecretKey],
	}
	if name != "" && credentials == (nacos.Credentials{}) {
		return s.invalid(name, "it needs the keys username and password, or accessToken, or accessKey and secretKey")
	}
	if cause := s.unpaired(name, values, v1alpha1.SecretKeyUsername, v1alpha1.SecretKeyPassword); cause.Present() {
		return cause
	}
	if cause := s.unpaired(name, values, v1alpha1.SecretKeyAccessKey, v1alpha1.SecretKeySecretKey); cause.Present() {
		return cause
	}
	if err := to.SetCredentials(credentials); err != nil {
		return s.invalid(name, registrar.Cause(err))
	}
	return kube.Cause{}
}

// applyTLS does for certificates what applyCredentials does for the login.
func (s Secrets) applyTLS(ctx context.Context, name string, to *nacos.Client) kube.Cause {
	values, cause := s.read(ctx, name)
	if cause.Present() {
		return cause
	}
	material := nacos.TLS{
		CA:          values[v1alpha1.SecretKeyCA],
		Certificate: values[v1alpha1.SecretKeyCertificate],
		Key:         values[v1alpha1.SecretKeyPrivateKey],
	}
	if name != "" && material == (nacos.TLS{}) {
		return s.invalid(name, "it needs the key ca.crt, or tls.crt and tls.key, or all three")
	}
	if cause := s.unpaired(name, values, v1alpha1.SecretKeyCertificate, v1alpha1.SecretKeyPrivateKey); cause.Present() {
		return cause
	}
	if err := to.SetTLS(material); err != nil {
		return s.invalid(name, registrar.Cause(err))
	}
	return kube.Cause{}
}

func (s Secrets) read(ctx context.Context, name string) (map[string]string, kube.Cause) {
	if name == "" {
		return nil, kube.Cause{}
	}
	var secret corev1.Secret
	if err := s.Reader.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: name}, &secret); err != nil {
		return nil, kube.Because(v1alpha1.ReasonSecretNotFound,
			"Secret %q was not found. Create it in the controller's namespace, %s.", name, s.Namespace)
	}
	values := map[string]string{}
	for _, key := range SecretKeys() {
		// echo and editors add a line end, and Windows a byte-order mark. Spaces may be part of a password.
		values[key] = strings.TrimPrefix(strings.TrimRight(string(secret.Data[key]), "\r\n"), "\uFEFF")
	}
	return values, kube.Cause{}
}

func (s Secrets) unpaired(name string, values map[string]string, first, second string) kube.Cause {
	if values[first] == "" {
		first, second = second, first
	}
	if values[first] != "" && values[second] == "" {
		return s.invalid(name, "it has "+first+", so add the key "+second)
	}
	return kube.Cause{}
}

func (s Secrets) invalid(name, why string) kube.Cause {
	return kube.Because(v1alpha1.ReasonSecretInvalid, "Secret %s/%s cannot be used: %s.", s.Namespace, name, why)
}
