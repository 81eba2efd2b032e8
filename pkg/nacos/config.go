package nacos

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// API is a version of Nacos's HTTP API.
type API string

const (
	// APIAuto takes v1 wherever it exists, because clusters before 3.2.2 forward only v1 writes to
	// the node that owns an instance. The empty API means the same.
	APIAuto API = "Auto"
	// APIV1 is the API of Nacos 1.x to 3.1, and of r-nacos.
	APIV1 API = "V1"
	// APIV3 is the client API of Nacos 3.
	APIV3 API = "V3"
)

// Operation is the purpose of a request.
type Operation string

// The operations. The read that stands in for a persistent instance's heartbeat is an OpHeartbeat.
const (
	OpProbe      Operation = "probe"
	OpLogin      Operation = "login"
	OpRegister   Operation = "register"
	OpHeartbeat  Operation = "heartbeat"
	OpDeregister Operation = "deregister"
	OpList       Operation = "list"
	OpMark       Operation = "mark"
)

// Observer receives measurements. Its methods are called from many goroutines and must not block.
type Observer interface {
	// Request reports one finished request.
	Request(op Operation, took time.Duration, err error)
	// HeartbeatLate reports, for every heartbeat, how long after its slot the process got to it.
	HeartbeatLate(by time.Duration)
}

type noObserver struct{}

func (noObserver) Request(Operation, time.Duration, error) {}
func (noObserver) HeartbeatLate(time.Duration)             {}

// Config describes one Nacos server. Only URL is required.
type Config struct {
	// URL is the server's address in any form that [NormalizeURL] takes.
	URL         string
	API         API
	Credentials Credentials
	// TLS needs an https URL.
	TLS      TLS
	Observer Observer
	// Transport replaces the network, and with it TLS. It is meant for tests.
	Transport http.RoundTripper
}

const maxURLLength = 2048

var hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9._-]*$`)

// NormalizeURL returns the one spelling of a server's address. The scheme defaults to http and the
// path to /nacos. A server whose context path is the root is written with the path "/.".
// The members of one cluster can be listed with commas or semicolons between them, in any order.
// Its errors never repeat the input, which may hold a password.
func NormalizeURL(raw string) (string, error) {
	bases, err := parseURLs(raw)
	spellings := make([]string, len(bases))
	for i, base := range bases {
		spellings[i] = spell(base)
	}
	return strings.Join(spellings, ","), err
}

func spell(base url.URL) string {
	base.Path = cmp.Or(base.Path, "/.")
	return base.String()
}

// parseURLs returns the members of a list, sorted. The first one's scheme is the default of the rest.
func parseURLs(raw string) (bases []url.URL, err error) {
	if len(raw) > maxURLLength {
		return nil, registrar.Errorf(registrar.ErrInvalid, "the Nacos URL is too long")
	}
	scheme := "http"
	raw = strings.ReplaceAll(raw, ";", ",") // Nacos's Java client takes both.
	typed := strings.Split(strings.TrimSuffix(strings.TrimSpace(raw), ","), ",")
	for _, each := range typed {
		base, err := parseURL(strings.TrimSpace(each), scheme)
		if err != nil {
			return nil, err
		}
		// A list is an app's server-addr, whose default port is Nacos's own. A single address keeps that of its scheme.
		if len(typed) > 1 && base.Port() == "" && !strings.Contains(each, "://") {
			base.Host += ":8848"
		}
		if len(bases) > 0 && base.Scheme != scheme {
			return nil, registrar.Errorf(registrar.ErrInvalid, "the Nacos URL must not list both http and https addresses")
		}
		bases, scheme = append(bases, base), base.Scheme
	}
	slices.SortFunc(bases, func(a, b url.URL) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(bases), nil
}

// parseURL returns the URL to which API paths are appended.
func parseURL(raw, scheme string) (url.URL, error) {
	refuse := func(fix string) (url.URL, error) {
		return url.URL{}, registrar.Errorf(registrar.ErrInvalid, "the Nacos URL %s", fix)
	}
	switch {
	case strings.Contains(raw, "@"):
		return refuse("must not contain a username or password: give them as credentials")
	case strings.ContainsAny(raw, "?#"):
		return refuse("must not contain a query or a fragment: end it before the ? or #")
	case !strings.Contains(raw, "://"):
		raw = scheme + "://" + raw
	}
	parsed, err := url.Parse(raw)
	if err != nil {
		return refuse("must look like http://nacos.example:8848")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" {
		return refuse("must begin with http:// or https://")
	}
	host, ok := canonicalHost(parsed)
	if !ok {
		return refuse("needs a host name or an address, with an IPv6 address in brackets")
	}
	if parsed.Port() != "" {
		port, err := strconv.ParseUint(parsed.Port(), 10, 16)
		if err != nil || port == 0 {
			return refuse("needs a port from 1 to 65535")
		}
		host += ":" + strconv.FormatUint(port, 10)
	}
	contextPath := "/nacos"
	if strings.Trim(parsed.Path, "/") != "" {
		contextPath = strings.TrimSuffix(path.Clean(parsed.Path), "/")
	}
	if !plainPath.MatchString(contextPath) {
		return refuse("may have only letters, digits and . _ ~ - / in its path")
	}
	return url.URL{Scheme: parsed.Scheme, Host: host, Path: contextPath}, nil
}

var plainPath = regexp.MustCompile(`^[A-Za-z0-9._~/-]*$`)

func canonicalHost(parsed *url.URL) (host string, ok bool) {
	host = strings.ToLower(parsed.Hostname())
	if !strings.HasPrefix(parsed.Host, "[") {
		return host, hostName.MatchString(host)
	}
	address, err := netip.ParseAddr(host)
	return "[" + address.String() + "]", err == nil && address.Is6() && address.Zone() == ""
}
