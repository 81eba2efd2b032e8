package lease

import (
	"iter"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

// The pods of one Kubernetes Service can share its address. Each has its own lease on the one entry, and
// one that leaves passes the deregistration on to any that stays.

func (r *record) viaSameService(other *record, entry *Entry) bool {
	return entry.Shared() && r.held.Via == entry.Via && r.key.Namespace == other.key.Namespace
}

// shares reports whether a holder has the very entry that another record has, or wants.
func (r *record) shares(other *record, entry *Entry) bool {
	return r != other && r.viaSameService(other, entry) && r.held.onSameNacos(entry) &&
		r.held.Service.Cluster == entry.Service.Cluster && r.held.Persistent == entry.Persistent
}

// sharers yields the other holders of a shared entry.
func (s *slot) sharers(r *record, entry *Entry) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for _, holder := range s.holders {
			if holder.shares(r, entry) && !yield(holder) {
				return
			}
		}
	}
}

// owesDeregistration goes by a request before a stage, which is out of date until the next decision.
func (r *record) owesDeregistration() bool {
	if r.request != nil {
		return r.request.To == lifecycle.Register
	}
	return r.decision.Stage >= lifecycle.Unleased
}

// deregistering reports whether a request that removes the entry is in flight.
func (r *record) deregistering() bool {
	return r.inFlight == lifecycle.Deregister && !r.request.passedOn
}

// othersStay reports whether a record can leave its entry in Nacos.
func (s *slot) othersStay(r *record) bool {
	for sharer := range s.sharers(r, r.held) {
		if sharer.owesDeregistration() {
			return true
		}
	}
	return false
}

// othersServe reports whether pods with open gates have the entry. An edit of it is then an operator's decision
// about all of them, and no leftover: resting would not undo it, and would stop every rollout.
func (s *slot) othersServe(r *record) bool {
	for sharer := range s.sharers(r, r.held) {
		if sharer.owesDeregistration() && sharer.decision.Pod.Leased && sharer.plan.Goal == lifecycle.List {
			return true
		}
	}
	return false
}

// conflict says why a record may not register a shared entry now.
func (s *slot) conflict(r *record, entry *Entry) lifecycle.Cause {
	if entry.Shared() && time.Now().Before(s.hiddenUntil) {
		return lifecycle.AddressResting
	}
	for sharer := range s.sharers(r, entry) {
		if sharer.deregistering() {
			return stillLeaving(entry)
		}
		if !sharer.accepts(entry) {
			return lifecycle.Because(v1alpha1.ReasonAddressInUse,
				"%s in service %q is shared with registration %s, which has another weight, metadata or lease. Give all pods of Service %q the same values.",
				entry.Address, entry.Service.Name, sharer.key.Name, entry.Via)
		}
	}
	return lifecycle.Cause{}
}

// accepts reports whether a sharer can do with an entry's values: it has them, wants them, or has no use for its own.
func (r *record) accepts(entry *Entry) bool {
	switch {
	case r.request != nil && r.request.To == lifecycle.Register:
		return r.request.entry.sameValues(entry)
	case r.decision.Stage < lifecycle.Inherited || r.decision.Deregistering:
		return true
	default:
		return r.held.sameValues(entry) || (r.wanted != nil && r.wanted.sameValues(entry))
	}
}

// hasHeir reports whether a serving pod is on its way to an entry that the record alone keeps listed.
func (k *Keeper) hasHeir(s *slot, r *record) bool {
	maps.DeleteFunc(s.heirs, func(key types.NamespacedName, _ struct{}) bool {
		heir := k.records[key]
		return heir == nil || heir.plan.Goal != lifecycle.List || heir.owesDeregistration() || heir.wanted == nil ||
			nameOf(heir.wanted.Service.Service) != nameOf(r.held.Service.Service) || heir.wanted.Location() != r.held.Location()
	})
	for key := range s.heirs {
		heir := k.records[key]
		stopped := heir.plan.Hold.Present() || heir.decision.Standing == lifecycle.Terminated || heir.decision.Standing == lifecycle.Resting
		if !stopped && r.shares(heir, heir.wanted) {
			return !s.othersStay(r)
		}
	}
	return false
}

// noteValues makes the sharers register again whose values Nacos no longer has, or may not have.
func (k *Keeper) noteValues(r *record, entry *Entry, certain bool) {
	for sharer := range k.slotOf(entry).sharers(r, entry) {
		sending := sharer.request != nil && sharer.request.entry != nil
		if (sending && sharer.request.entry.sameValues(entry)) || (!sending && sharer.held.sameValues(entry)) {
			continue
		}
		if sharer.twinLeft = true; certain {
			sharer.held = sharer.held.withValuesOf(entry)
		}
		k.wake(sharer.key)
	}
}

// wakeSharers follows a change to a holder, for which others may wait.
func (k *Keeper) wakeSharers(r *record) {
	if r.held.Shared() {
		k.wakeWaiters(&k.slotOf(r.held).waiters)
	}
}
