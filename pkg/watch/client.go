package watch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// Dial makes a connection for [NewClient]. It pings while it is quiet, because a server that
// vanished would otherwise look like one with no news. The caller closes it.
func Dial(address string, creds credentials.TransportCredentials, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(creds),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
		// A window that gRPC sizes for itself costs a ping and its answer after every lone event.
		grpc.WithStaticStreamWindowSize(1 << 20),
		grpc.WithStaticConnWindowSize(1 << 20),
	}, options...)...)
}

// Options configure a [Client]. All may be left out.
type Options struct {
	// Filter picks the first services to follow.
	Filter Filter

	// Cluster, Node and Instance name the watcher. The server ends a stream when another arrives with
	// the same three, so Instance defaults to a random text.
	Cluster, Node, Instance string

	// OnChange is called after each step that altered the cache. It runs on Run's goroutine and may
	// call the client. While it runs nothing is read, and the server drops a watcher that stalls.
	OnChange func(Change)
	// OnError is told, on Run's goroutine, why a stream ended, before the client tries again.
	OnError func(error)
}

// Client keeps a local copy of the endpoints that a server lists. Its methods are safe for concurrent use.
type Client struct {
	service registrarv1.RegistrarServiceClient
	options Options

	mu      sync.RWMutex
	cache   cache
	wanted  Filter
	running bool
	// restart ends the present stream, or the pause after it.
	restart context.CancelFunc
	// failure is why the last stream ended, until another has opened.
	failure error
	// progress is closed and replaced whenever WaitReady's answer may have changed.
	progress chan struct{}
}

// NewClient returns a client with an empty cache. It sends nothing until [Client.Run].
func NewClient(conn grpc.ClientConnInterface, options Options) (*Client, error) {
	if err := options.Filter.check(); err != nil {
		return nil, err
	}
	options.Instance = cmp.Or(options.Instance, rand.Text())
	return &Client{
		service:  registrarv1.NewRegistrarServiceClient(conn),
		options:  options,
		wanted:   options.Filter,
		restart:  func() {},
		progress: make(chan struct{}),
	}, nil
}

// Follow adds services to the filter. [Client.WaitReady] tells when their endpoints have arrived.
func (c *Client) Follow(services ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted.all {
		return Only(services...).check()
	}
	return c.setFilter(Only(slices.Concat(c.wanted.services, services)...))
}

// SetFilter replaces the filter. Services that it leaves out go from the cache when the next stream opens.
func (c *Client) SetFilter(filter Filter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setFilter(filter)
}

func (c *Client) setFilter(filter Filter) error {
	if err := filter.check(); err != nil {
		return err
	}
	if !filter.equal(c.wanted) {
		c.wanted = filter
		c.restart()
		c.announce()
	}
	return nil
}

func (c *Client) announce() {
	close(c.progress)
	c.progress = make(chan struct{})
}

func (c *Client) ready() bool { return c.cache.version != "" && c.cache.filter.equal(c.wanted) }

// WaitReady waits until the cache has been filled for the present filter. If ctx ends first, the
// error also says why the last stream failed.
func (c *Client) WaitReady(ctx context.Context) error {
	for {
		c.mu.RLock()
		ready, failure, progress := c.ready(), c.failure, c.progress
		c.mu.RUnlock()
		if ready {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("waiting for the watch stream's snapshot: %w", errors.Join(err, failure))
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// Endpoints returns a followed service's endpoints, ordered by protocol and IP.
func (c *Client) Endpoints(service string) []Endpoint {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.cache.services[service].sorted()
}

// Catalog names every service that has an endpoint, followed or not, in order.
func (c *Client) Catalog() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.cache.catalog))
}

// Snapshot returns the whole cache, with its version.
func (c *Client) Snapshot() Snapshot {
	c.mu.RLock()
	defer c.mu.RUnlock()
	snapshot := Snapshot{
		Endpoints: make(map[string][]Endpoint, len(c.cache.services)),
		Catalog:   slices.Sorted(maps.Keys(c.cache.catalog)),
	}
	if c.ready() {
		snapshot.Version = c.cache.version
	}
	for service, endpoints := range c.cache.services {
		snapshot.Endpoints[service] = endpoints.sorted()
	}
	return snapshot
}
