package nacos

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const (
	// r-nacos drops a connection, unannounced, after 4.5 s of silence. A heartbeat written just then
	// would fail, so connections are given up well before.
	idleConnectionLife = 2500 * time.Millisecond
	// This is enough for 2,000 heartbeats a second that each take half a second.
	maxIdleConnections = 1024
	// A request's own deadline is what counts. This only bounds a dial that outlives its request.
	dialTimeout = maxTimeout / 2
)

// pool is a set of connections with the same TLS settings.
type pool struct {
	transport http.RoundTripper
	// answered records that the settings have worked, and so are worth keeping through a rotation.
	answered atomic.Bool
}

func newPool(settings ...TLS) (*pool, error) {
	config, err := tlsConfig(settings...)
	if err != nil {
		return nil, err
	}
	// HTTP/2 is left out: it replays requests, and one broken connection would end every lease at once.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &pool{transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    dialTimeout,
		Protocols:              &protocols,
		IdleConnTimeout:        idleConnectionLife,
		MaxIdleConnsPerHost:    maxIdleConnections,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxReplyBytes,
	}}, nil
}

func (p *pool) closeIdle() {
	if closer, ok := p.transport.(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}

// network chooses the pool for each request. While new TLS settings are unproven, requests use a pool
// that has both the old and the new, so it does not matter when the server changes over.
type network struct {
	secure   bool
	replaced bool // by Config.Transport
	current  atomic.Pointer[pool]

	mu             sync.Mutex
	proven, wanted TLS
	candidate      *pool // has only the wanted settings; nil unless they are unproven
}

func newNetwork(secure bool, settings TLS, replacement http.RoundTripper) (*network, error) {
	n := &network{secure: secure, replaced: replacement != nil, proven: settings, wanted: settings}
	first, err := n.poolFor(settings)
	if err != nil {
		return nil, err
	}
	if n.replaced {
		first = &pool{transport: replacement}
	}
	n.current.Store(first)
	return n, nil
}

func (n *network) poolFor(settings TLS) (*pool, error) {
	if !n.secure && settings != (TLS{}) {
		return nil, registrar.Errorf(registrar.ErrInvalid, "TLS is configured, but the Nacos URL is not encrypted: begin it with https://")
	}
	return newPool(settings)
}

func (n *network) setTLS(settings TLS) (changed bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if settings == n.wanted {
		return false, nil
	}
	next, err := n.poolFor(settings)
	if err != nil || n.replaced {
		return false, err
	}
	var candidate *pool
	if worked := n.candidate != nil || n.current.Load().answered.Load(); worked && settings != n.proven {
		candidate = next
		if next, err = newPool(n.proven, settings); err != nil {
			return false, err
		}
	} else {
		n.proven = settings
		next.answered.Store(worked)
	}
	if n.candidate != nil {
		n.candidate.closeIdle()
	}
	n.wanted, n.candidate = settings, candidate
	n.current.Swap(next).closeIdle()
	return true, nil
}

// strictest returns the pool that has the wanted settings and no others.
func (n *network) strictest() *pool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.candidate != nil {
		return n.candidate
	}
	return n.current.Load()
}

// approve drops the old settings, if the pool that just worked is still the candidate.
func (n *network) approve(worked *pool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if worked == n.candidate {
		n.proven, n.candidate = n.wanted, nil
		n.current.Swap(worked).closeIdle()
	}
}

func (n *network) closeIdle() {
	n.strictest().closeIdle()
	n.current.Load().closeIdle()
}
