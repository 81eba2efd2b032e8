package server

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const (
	healthyProbeInterval = 10 * time.Second
	// failingProbeInterval leaves time to send the first registration within a second of Nacos's return.
	failingProbeInterval = 900 * time.Millisecond
	// deniedProbeInterval is longer, so that a wrong password does not hammer a directory behind Nacos.
	deniedProbeInterval = 5 * time.Second
	// minProbeGap bounds the probes that a wave of failing leases can ask for.
	minProbeGap = 250 * time.Millisecond
)

// Health is what is known of a connection.
type Health struct {
	// Probed is when the last finished probe began. It is zero until the present settings have had one.
	Probed time.Time
	API    nacos.API
	// Secret is why a Secret cannot be used, and Probe why the last probe failed.
	Secret, Probe kube.Cause
}

// Problem is why no registration should be sent now.
func (h Health) Problem() kube.Cause { return cmp.Or(h.Secret, h.Probe) }

// Ready reports whether a probe has shown that a registration would be accepted.
func (h Health) Ready() bool { return !h.Probed.IsZero() && !h.Problem().Present() }

// Connection is the way to one server, shared by all its leases.
type Connection struct {
	recheck chan struct{}
	stop    context.CancelFunc

	mu       sync.RWMutex
	settings Settings
	// clients has a client for each spec.api that was ever set, because live leases keep theirs.
	clients map[nacos.API]*nacos.Client
	health  Health
}

// Client returns the client for new requests.
func (c *Connection) Client() *nacos.Client {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.clients[c.settings.API]
}

// Settings returns the settings in force.
func (c *Connection) Settings() Settings {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.settings
}

// Health returns what is known now. A nil connection has not been probed.
func (c *Connection) Health() Health {
	if c == nil {
		return Health{}
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.health
}

// Recheck asks a connection that seems healthy for a probe soon. One that fails is probed often anyway.
func (c *Connection) Recheck() {
	if c.Health().Ready() {
		c.wake()
	}
}

func (c *Connection) wake() {
	select {
	case c.recheck <- struct{}{}:
	default:
	}
}

// watch probes until the context ends.
func (c *Connection) watch(ctx context.Context, probed func(changed bool)) {
	for {
		started := time.Now()
		api, err := c.Client().Check(ctx)
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		before := c.health
		cause, interval := diagnose(c.settings, err)
		c.health.Probed, c.health.API, c.health.Probe = started, api, cause
		c.mu.Unlock()
		probed(before.Probed.IsZero() || before.Probe != cause || before.API != api)

		select {
		case <-ctx.Done():
		case <-time.After(minProbeGap - time.Since(started)):
		}
		select {
		case <-ctx.Done():
			return
		case <-c.recheck:
		case <-time.After(interval - time.Since(started)):
		}
	}
}

// diagnose words a probe's result, and says when the next is due.
func diagnose(settings Settings, err error) (kube.Cause, time.Duration) {
	switch {
	case err == nil:
		return kube.Cause{}, healthyProbeInterval
	case !errors.Is(err, registrar.ErrUnauthorized):
		return kube.Because(v1alpha1.ReasonServerUnreachable, "NacosServer %q does not answer as Nacos at %s: %s. Check Nacos and spec.url.",
			settings.Name, settings.URL, registrar.Cause(err)), failingProbeInterval
	case settings.AuthSecret == "":
		return kube.Because(v1alpha1.ReasonLoginFailed, "NacosServer %q demands a login. Name a Secret in its spec.auth.secretRef.",
			settings.Name), deniedProbeInterval
	default:
		return kube.Because(v1alpha1.ReasonLoginFailed, "NacosServer %q does not take the login: %s. Correct Secret %q.",
			settings.Name, registrar.Cause(err), settings.AuthSecret), deniedProbeInterval
	}
}
