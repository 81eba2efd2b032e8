package lease

import (
	"net/netip"
	"slices"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

const (
	// restPeriod follows a deregistration with an unknown result, which may still land and would then
	// remove the address's next holder.
	restPeriod = 5 * time.Second
	// departureMemory is how long an address remembers that an entry left it. It outlasts any sweep.
	departureMemory = 45 * time.Second
)

// serviceName is a service as Nacos 2 keys it. The cluster is left out because Nacos ignores it in a
// deregistration, and the server because two URLs may well be the same Nacos.
type serviceName struct{ namespace, group, name string }

func nameOf(service nacos.Service) serviceName {
	return serviceName{service.Namespace, service.Group, service.Name}
}

// slot is one address within one service.
type slot struct {
	// holders has more than one record only when one pod is listed on several servers.
	holders []*record
	waiters waiters
	// sweeping is true while the sweep removes an orphan here.
	sweeping bool
	// leftAt is when an entry was last deregistered here.
	leftAt, restUntil time.Time
}

// departure says how an entry left its address.
type departure struct{ requested, uncertain bool }

func (k *Keeper) slot(service nacos.Service, address netip.AddrPort) *slot {
	name := nameOf(service)
	if k.slots[name] == nil {
		k.slots[name] = map[netip.AddrPort]*slot{}
	}
	if k.slots[name][address] == nil {
		k.slots[name][address] = &slot{}
	}
	return k.slots[name][address]
}

// occupy makes the record the holder of the entry's address, or says who is in its way.
func (k *Keeper) occupy(r *record, entry *Entry) kube.Cause {
	s := k.slot(entry.Service.Service, entry.Address)
	for _, holder := range s.holders {
		if holder.held.Pod == entry.Pod && holder.held.Service.Server.URL != entry.Service.Server.URL {
			continue
		}
		s.waiters.add(r)
		if holder.mustLeave() {
			return kube.Because(v1alpha1.ReasonAddressInUse,
				"%s in service %q is still being deregistered for its last holder. This passes by itself.", entry.Address, entry.Service.Name)
		}
		// Another namespace's names are not this tenant's to read.
		who := "a registration in another namespace"
		if holder.key.Namespace == r.key.Namespace {
			who = "registration " + holder.key.Name
		}
		return kube.Because(v1alpha1.ReasonAddressInUse,
			"%s in service %q is held by %s. Delete one of the two, or give this one another port or service.",
			entry.Address, entry.Service.Name, who)
	}
	if s.sweeping {
		s.waiters.add(r)
		r.settling = r.wish.Prepared
		return registering
	}
	s.holders, r.held = append(s.holders, r), entry
	return kube.Cause{}
}

// vacate gives up the record's address.
func (k *Keeper) vacate(r *record, how departure) {
	entry := r.held
	s := k.slot(entry.Service.Service, entry.Address)
	s.holders = slices.DeleteFunc(s.holders, func(holder *record) bool { return holder == r })
	r.held, r.sent, r.client, r.resumeBy = nil, false, nil, time.Time{}
	if how.requested {
		// If another holder's server is the same Nacos under another URL, its entry has just gone too.
		for _, twin := range s.holders {
			twin.renew = twin.lease != nil
			s.waiters.add(twin)
		}
	}
	k.reopen(entry, s, how)
}

// removedByTwin reports whether a deregistration for another server may have removed the record's entry.
func (k *Keeper) removedByTwin(r *record) bool {
	s := k.slot(r.held.Service.Service, r.held.Address)
	return (s.leftAt.After(r.leasedAt) && time.Since(s.leftAt) < departureMemory) ||
		slices.ContainsFunc(s.holders, func(twin *record) bool { return twin != r && twin.busy && twin.mustLeave() })
}

// reopen offers an address to those that wait for it, and forgets it once nothing more is to be known.
func (k *Keeper) reopen(entry *Entry, s *slot, how departure) {
	if how.uncertain {
		s.restUntil = time.Now().Add(restPeriod)
	}
	name, address := nameOf(entry.Service.Service), entry.Address
	if how.requested {
		s.leftAt = time.Now()
		time.AfterFunc(departureMemory, func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.forgetIfIdle(name, address)
		})
	}
	k.wake(&s.waiters)
	k.forgetIfIdle(name, address)
}

func (k *Keeper) forgetIfIdle(name serviceName, address netip.AddrPort) {
	s := k.slots[name][address]
	if s == nil || len(s.holders) > 0 || s.sweeping || time.Since(s.leftAt) < departureMemory {
		return
	}
	if delete(k.slots[name], address); len(k.slots[name]) == 0 {
		delete(k.slots, name)
	}
}

func (k *Keeper) restLeft(entry *Entry) time.Duration {
	return time.Until(k.slot(entry.Service.Service, entry.Address).restUntil)
}
