package lease

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Inheritance is a registration as the last leader stored it, and what it should be now.
type Inheritance struct {
	Stored *v1alpha1.InstanceRegistration
	Wish   Wish
}

// TakeOver begins a term with every registration there is. All holders are known before any request is
// sent. What the keeper still remembers from an earlier term is newer than status, and stands.
func (k *Keeper) TakeOver(all []Inheritance) {
	k.mu.Lock()
	defer k.mu.Unlock()

	present := make(map[types.NamespacedName]bool, len(all))
	outdated := map[*record]*Entry{}
	for _, each := range all {
		key := client.ObjectKeyFromObject(each.Stored)
		present[key] = true
		r, isNew := k.recordFor(key, each.Wish)
		k.setWish(r, each.Wish)
		if !isNew {
			continue
		}
		r.restore(&each.Stored.Status)
		switch entry := StoredEntry(each.Stored); {
		case entry == nil:
		case r.wanted() && entry.sameEndpoint(r.wish.Entry):
			if k.inherit(r, entry) && each.Stored.Status.Phase == v1alpha1.PhaseRegistered {
				r.resumeBy = time.Now().Add(entry.Timings.WithDefaults().HeartbeatTimeout)
			}
		default:
			outdated[r] = entry
		}
	}
	// After a crash two statuses can name one address. It goes to the pod that still has it, and the
	// other's withdrawal, which would remove that pod, is dropped.
	for r, entry := range outdated {
		k.inherit(r, entry)
	}

	for key, r := range k.records {
		if !present[key] {
			k.orphan(r)
		}
	}
	k.eachRecord(func(r *record) {
		r.since = time.Now() // Time without the lock does not count against a deregistration.
		k.advance(r)
	})
	k.active = true
	k.pumpAll()
}

func (r *record) restore(status *v1alpha1.InstanceRegistrationStatus) {
	if status.ObservedGeneration == 0 {
		return
	}
	r.pod, r.lifecycle, r.recoveries = status.Pod, status.ObservedLifecycle, status.Recoveries
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil && status.Phase == v1alpha1.PhaseTerminated {
		r.latch = kube.Cause{Reason: ready.Reason, Message: ready.Message}
	}
	if status.Phase != v1alpha1.PhaseRegistered {
		return
	}
	if listed := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionListed); listed != nil && listed.Reason != v1alpha1.ReasonUnverified {
		r.listed = kube.Cause{Reason: listed.Reason, Message: listed.Message}
	}
	if edit := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionUpToDate); edit != nil && edit.Reason == v1alpha1.ReasonEditRefused {
		r.refusal, r.refusedGeneration = kube.Cause{Reason: edit.Reason, Message: edit.Message}, edit.ObservedGeneration
	}
}

// resume takes up an inherited lease once its server has answered and taken the login, and reports whether
// the wait is over. Beating sooner would let one failed login end every lease. When Nacos itself would
// give the entry up, so do we, and it waits like any that has yet to be registered.
func (k *Keeper) resume(r *record) bool {
	id := r.held.Service.Server
	connection := k.Servers.Get(id)
	if health := connection.Health(); !health.Probed.IsZero() && !health.Probe.Present() {
		r.client, r.leasedAt = connection.Client(), time.Now()
		// If this fails, the record has an entry and no lease, and so registers.
		r.lease, _ = k.open(r, r.client, r.held, (*nacos.Registrar).Resume)
	} else if patience := time.Until(r.resumeBy); patience > 0 {
		k.lane(id).waiters.add(r)
		k.wakeAfter(r, patience)
		return false
	}
	r.resumeBy, r.renew = time.Time{}, r.renew && r.lease != nil
	return true
}

func (k *Keeper) inherit(r *record, entry *Entry) bool {
	r.sent = !k.occupy(r, entry).Present()
	return r.sent
}

// Pause ends a term. Leases keep beating, and nothing is registered or deregistered.
func (k *Keeper) Pause() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.active = false
}

// StandDown stops every lease without deregistering, and forgets all. It returns once no request is in flight.
func (k *Keeper) StandDown() {
	k.mu.Lock()
	k.active = false
	var leases []*nacos.Lease
	k.eachRecord(func(r *record) {
		if r.lease != nil {
			leases = append(leases, r.lease)
		}
		r.lease, r.forgotten = nil, true
	})
	k.reset()
	k.mu.Unlock()

	// The successor may already be deregistering, so all leases stop at once, without waiting for any.
	stopped, cancel := context.WithCancel(context.Background())
	cancel()
	for _, lease := range leases {
		_ = lease.Release(stopped)
	}
	k.inFlight.Wait()
}

// eachRecord visits every record, with the orphans that are only known as holders.
func (k *Keeper) eachRecord(visit func(*record)) {
	var all []*record
	for _, r := range k.records {
		all = append(all, r)
	}
	for _, service := range k.slots {
		for _, s := range service {
			for _, r := range s.holders {
				if k.records[r.key] != r {
					all = append(all, r)
				}
			}
		}
	}
	for _, r := range all {
		visit(r)
	}
}
