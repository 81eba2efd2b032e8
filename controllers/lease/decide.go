package lease

import (
	"cmp"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
)

// maxBackoff caps the pause between automatic recoveries that keep failing.
const maxBackoff = time.Minute

var registering = kube.Because(v1alpha1.ReasonRegistering, "The pod is serving, and is about to be registered.")

// decide returns the queue in which the record's next request belongs, or nil if it has none to send now.
// In that case it has arranged to be woken when the obstacle passes.
func (k *Keeper) decide(r *record) *queue {
	r.waiting, r.settling = kube.Cause{}, false
	k.startLifecycleIfDue(r)

	if r.held != nil && r.mustLeave() {
		if r.sent {
			// Were the entry removed before the latch is stored, a crash would leave a Registered status
			// without an entry, and the next leader would register it again.
			if r.latch.Present() && !r.wish.LatchStored && !r.wish.Deleted {
				return nil
			}
			r.settling = true
			return k.lane(r.held.Service.Server).withdrawals
		}
		k.vacate(r, departure{})
	}

	switch {
	case r.resuming() && !k.resume(r):
		r.settling = true
		return nil
	case r.latch.Present():
		return nil
	case !r.wanted():
		r.waiting = r.wish.Unlist
		return nil
	case r.lease != nil:
		return k.decideEdit(r)
	default:
		return k.decideRegistration(r)
	}
}

// startLifecycleIfDue holds the only three ways in which a latch opens.
func (k *Keeper) startLifecycleIfDue(r *record) {
	wish := &r.wish
	if wish.Pod != "" && wish.Pod != r.pod.UID {
		r.pod = v1alpha1.BoundPod{UID: wish.Pod, Revision: r.pod.Revision}
		r.latch, r.failures, r.recovering = kube.Cause{}, 0, false
	}
	if wish.Entry != nil && r.pod.Revision == "" {
		r.pod.Revision = wish.Revision
	}

	if wish.Lifecycle > r.lifecycle {
		r.latch, r.failures, r.recovering, r.renew = kube.Cause{}, 0, false, r.lease != nil || r.resuming()
		r.since = time.Now()
	}
	r.lifecycle = wish.Lifecycle

	if r.latch.Present() && wish.AutoRecover && !wish.Deleted && k.mayRecover(r) {
		r.latch, r.recovering, r.since = kube.Cause{}, true, time.Now()
	}
}

// mayRecover waits out the backoff, and then for a good probe that began after the loss.
func (k *Keeper) mayRecover(r *record) bool {
	if r.wish.Hold.Present() {
		return false
	}
	if r.failures > 1 {
		backoff := min(time.Second<<min(r.failures-2, 8), maxBackoff)
		if r.kept() && r.held != nil {
			// The entry may still be listed, and consumers use it. It must not expire during the pause.
			backoff = min(backoff, r.held.Timings.WithDefaults().HeartbeatTimeout/6)
		}
		if remaining := backoff - time.Since(r.latchedAt); remaining > 0 {
			k.wakeAfter(r, remaining)
			return false
		}
	}
	id := r.wish.Service.Server
	connection := k.Servers.Get(id)
	if health := connection.Health(); !health.Ready() || health.Probed.Before(r.latchedAt) {
		connection.Recheck()
		k.lane(id).waiters.add(r)
		return false
	}
	return true
}

// mustLeave reports whether the held entry no longer belongs in Nacos.
func (r *record) mustLeave() bool {
	switch {
	case !r.wanted() || !r.held.sameEndpoint(r.wish.Entry):
		return true
	case r.lease != nil || r.resuming():
		return false
	case r.latch.Present():
		return !r.kept()
	case r.wish.Hold.Present():
		return !r.kept()
	default:
		// Only a live lease keeps a server whose URL was edited.
		return r.held.Service.Server != r.wish.Service.Server
	}
}

func (k *Keeper) decideRegistration(r *record) *queue {
	if r.waiting = r.wish.Hold; r.waiting.Present() {
		return nil
	}
	if r.held == nil {
		if r.waiting = k.occupy(r, r.wish.Entry); r.waiting.Present() {
			return nil
		}
	}
	id := r.wish.Service.Server
	problem, ready := k.serverReady(r, id)
	r.waiting = cmp.Or(problem, registering)
	if !r.wish.Prepared {
		return nil
	}
	if r.settling = !problem.Present(); !ready {
		return nil
	}
	if rest := k.restLeft(r.held); rest > 0 {
		k.wakeAfter(r, rest)
		return nil
	}
	return k.lane(id).registrations
}

// decideEdit sends one registration over a live lease whose values are out of date.
func (k *Keeper) decideEdit(r *record) *queue {
	if !r.renew && !r.refusal.Present() && r.held.sameValues(r.wish.Entry) {
		return nil
	}
	if r.refusal.Present() && r.refusedGeneration == r.wish.Generation {
		r.waiting = r.refusal
		return nil
	}
	id := r.held.Service.Server
	problem, ready := k.serverReady(r, id)
	if obstacle := cmp.Or(r.wish.Hold, problem); obstacle.Present() {
		r.waiting = kube.Cause{Reason: v1alpha1.ReasonEditWaiting, Message: obstacle.Message}
		return nil
	}
	if r.settling = true; !ready {
		return nil
	}
	return k.lane(id).registrations
}

// serverReady reports a server's health. A server that has had no probe yet has no problem, and is not ready.
func (k *Keeper) serverReady(r *record, id server.ID) (problem kube.Cause, ready bool) {
	health := k.Servers.Get(id).Health()
	if !health.Ready() {
		k.lane(id).waiters.add(r)
	}
	return health.Problem(), health.Ready()
}

func (k *Keeper) wakeAfter(r *record, delay time.Duration) {
	if r.timer != nil {
		r.timer.Stop()
	}
	r.timer = time.AfterFunc(delay, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.advance(r)
	})
}
