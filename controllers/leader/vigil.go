package leader

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	pulse = 500 * time.Millisecond
	// frozenAfter is the missed pulse that counts as a freeze. It is too short for a successor to appear in.
	frozenAfter = lockDuration / 2
)

// MayBeat reports whether heartbeats may go out. In a process that wakes from a freeze it is false until a
// request for the lock has ended: a successor may have deregistered pods, and a heartbeat would bring those
// back on r-nacos. A request that fails is enough, since an outage of the API must not stop heartbeats.
func (e *Election) MayBeat() bool { return e.Fresh() || e.vigil.awake() }

// Silence returns the time since another replica was last seen to renew the lock, or since the start.
func (e *Election) Silence() time.Duration {
	e.vigil.mu.Lock()
	defer e.vigil.mu.Unlock()
	if e.vigil.heard.IsZero() {
		return 0
	}
	return time.Since(e.vigil.heard)
}

// vigil notices when this process has stood still, and when the other replicas have.
type vigil struct {
	mu sync.Mutex
	// thawed is when the process last woke from a freeze, and is zero once it has looked at the lock since.
	pulsed, thawed time.Time
	// heard is when another holder's record last changed, to renewal.
	heard, renewal time.Time
}

func (v *vigil) keep(ctx context.Context) {
	v.mu.Lock()
	v.heard = time.Now()
	v.mu.Unlock()
	for tick := time.Tick(pulse); ctx.Err() == nil; {
		v.awake()
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
}

// awake takes the pulse itself, because after a freeze any goroutine may be the first to run.
func (v *vigil) awake() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if !v.pulsed.IsZero() && now.Sub(v.pulsed) > frozenAfter {
		v.thawed = now
	}
	v.pulsed = now
	return v.thawed.IsZero()
}

// looked notes the end of a request for the lock. One that left before a freeze tells nothing.
func (v *vigil) looked(sent time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !sent.Before(v.thawed) {
		v.thawed = time.Time{}
	}
}

func (v *vigil) saw(record *resourcelock.LeaderElectionRecord) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if record.HolderIdentity != "" && !record.RenewTime.Time.Equal(v.renewal) {
		v.heard, v.renewal = time.Now(), record.RenewTime.Time
	}
}
