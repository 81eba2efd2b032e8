package lease

import (
	"maps"
	"time"

	"golang.org/x/time/rate"

	"nacos-registrar.dev/nacos-registrar/controllers/server"
)

// When many pods turn ready at once, their kubelets and we compete for the API server, and each write of ours
// delays a pod that has yet to be listed. So a burst is registered first, and read back and stored afterwards.
const (
	// burstSize is how many registrations make a burst, beyond as many again in each second.
	burstSize = 50
	// burstPause is the quiet that ends a burst.
	burstPause = 500 * time.Millisecond
	// burstPatience is the longest that a burst holds one registration back.
	burstPatience = 10 * time.Second
)

// burstKey keeps a burst from delaying another namespace, or another server.
type burstKey struct {
	namespace string
	server    server.ID
}

type burst struct {
	usual *rate.Limiter
	until time.Time
}

func (b burst) forgettable() bool {
	return b.usual.Tokens() >= burstSize && time.Since(b.until) > burstPatience
}

func (r *record) burstKey() burstKey { return burstKey{r.key.Namespace, r.held.Service.Server} }

// noteArrival counts a registration that is not an edit.
func (k *Keeper) noteArrival(r *record) {
	b := k.bursts[r.burstKey()]
	if b.usual == nil {
		maps.DeleteFunc(k.bursts, func(_ burstKey, b burst) bool { return b.forgettable() })
		b.usual = rate.NewLimiter(burstSize, burstSize)
	}
	if !b.usual.Allow() {
		b.until = time.Now().Add(burstPause)
	}
	k.bursts[r.burstKey()] = b
}

// listFrom returns when a new lease may be read back.
func (k *Keeper) listFrom(r *record) time.Time {
	if r.plan.Returning && r.plan.GateClosed {
		return r.leasedAt // Its Service has lost a pod that it counted on.
	}
	return r.leasedAt.Add(min(max(k.bursts[r.burstKey()].until.Sub(r.leasedAt), 0), burstPatience))
}

// InBurst reports whether a burst is being registered for a namespace at the entry's server.
func (k *Keeper) InBurst(namespace string, entry *Entry) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return entry != nil && time.Now().Before(k.bursts[burstKey{namespace, entry.Service.Server}].until)
}
