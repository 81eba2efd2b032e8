package controllers

import (
	"context"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
)

// leastSilence is the longest that a standby goes without seeing a healthy leader's renewal.
const leastSilence = 4 * time.Second

// lock is what the controller asks of the election.
type lock interface {
	Fresh() bool
	MayBeat() bool
	Silence() time.Duration
}

// standIn keeps entries alive while no leader seems to. Without the Kubernetes API nobody can win the lock,
// so a leader that restarted during an outage would otherwise let every service expire.
func (c *controller) standIn(ctx context.Context) error {
	for tick, beating := time.Tick(time.Second), 0; ; {
		select {
		case <-ctx.Done():
			c.keeper.StandIn(nil, nil)
			return nil
		case <-tick:
		}
		was := beating
		if beating = c.beatForOthers(ctx); (was == 0) != (beating == 0) {
			c.log.Info("Changed the heartbeats that this replica sends for a leader that does not respond", "registrations", beating)
			metrics.SetBool(metrics.StaticForAPI, beating > 0)
		}
	}
}

func (c *controller) beatForOthers(ctx context.Context) int {
	c.role.Lock()
	defer c.role.Unlock()
	var due []*v1alpha1.InstanceRegistration
	if silence := c.lock.Silence(); silence > leastSilence && c.term.Load() == nil {
		registrations := c.allRegistrations()
		for i := range registrations {
			if c.expiring(ctx, &registrations[i], silence) {
				due = append(due, &registrations[i])
			}
		}
	}
	if len(due) == 0 && !c.hasLed {
		// A standby follows neither Secrets nor the ledger, so it keeps nothing that a takeover would trust.
		defer c.servers.Close()
		c.ledger.Reset()
	} else if len(due) > 0 {
		for _, object := range c.allServers() {
			settings, invalid := server.SettingsOf(&object)
			if !invalid.Present() && (c.servers.Get(settings.ID) == nil || c.servers.Current(settings.ID) != settings.ID) {
				_, _ = c.servers.Connect(ctx, settings) // It is tried again in a second.
			}
		}
		for _, registration := range due {
			c.connectStored(ctx, registration)
		}
	}
	return c.keeper.StandIn(due, func() bool { return c.lock.MayBeat() && c.lock.Silence() > leastSilence })
}

// expiring reports whether an entry needs heartbeats after that much silence, as far as the caches can say.
func (c *controller) expiring(ctx context.Context, registration *v1alpha1.InstanceRegistration, silence time.Duration) bool {
	stored := lease.StoredEntry(registration)
	if stored == nil || stored.Persistent || registration.Status.Phase != v1alpha1.PhaseRegistered || silence < stored.Timings.WithDefaults().HeartbeatTimeout/3 {
		return false
	}
	plan, _, err := c.planner.Plan(ctx, registration)
	return err == nil && stored.WantedBy(plan)
}
