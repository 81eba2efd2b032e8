package lease

import (
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
)

// Config is what a [Keeper] needs. Its callbacks run with the keeper's lock held, so they must only enqueue.
type Config struct {
	Servers      *server.Pool
	Installation string
	Limits       Limits
	// Fresh reports whether the leader's lock is fresh.
	Fresh func() bool
	// OnChange is called when a registration's state may have changed.
	OnChange func(types.NamespacedName)
	// OnFinding is called instead when only what was read back has changed.
	OnFinding func(types.NamespacedName)
	// OnWrite is called when an entry was, or may have been, written to a service.
	OnWrite func(server.Service)
	// OnAbandon is called when a deregistration failed, which may have left the entry behind.
	OnAbandon func(types.NamespacedName, *Entry, error)
}

// Keeper owns one lease for each registration.
type Keeper struct {
	Config

	mu sync.Mutex
	// active is true from a takeover to the end of its term.
	active   bool
	records  map[types.NamespacedName]*record
	slots    map[serviceName]map[netip.AddrPort]*slot
	lanes    map[server.ID]*lane
	inFlight sync.WaitGroup
}

// NewKeeper returns a keeper that sends nothing until [Keeper.TakeOver].
func NewKeeper(config Config) *Keeper {
	k := &Keeper{Config: config}
	k.reset()
	return k
}

func (k *Keeper) reset() {
	k.records = map[types.NamespacedName]*record{}
	k.slots = map[serviceName]map[netip.AddrPort]*slot{}
	k.lanes = map[server.ID]*lane{}
}

// Want states what a registration should be. It never blocks.
func (k *Keeper) Want(key types.NamespacedName, wish Wish) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.active {
		return
	}
	r, _ := k.recordFor(key, wish)
	k.setWish(r, wish)
	k.advance(r)
}

// Forget says that a registration is gone. Its entry is withdrawn all the same.
func (k *Keeper) Forget(key types.NamespacedName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r := k.records[key]; r != nil && k.active {
		k.orphan(r)
	}
}

// State returns where a registration stands. It is false until the registration has had a wish.
func (k *Keeper) State(key types.NamespacedName) (State, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.records[key]
	if r == nil {
		return State{}, false
	}
	return r.state(), true
}

// ServerProbed wakes the registrations that wait for a server.
func (k *Keeper) ServerProbed(id server.ID, changed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l := k.lanes[id]; l != nil && (changed || k.Servers.Get(id).Health().Ready()) {
		k.wake(&l.waiters)
	}
}

// LockRenewed starts the requests that a stale lock held back.
func (k *Keeper) LockRenewed() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pumpAll()
}

func (k *Keeper) pumpAll() {
	for _, l := range k.lanes {
		k.pump(l.withdrawals)
		k.pump(l.registrations)
	}
}

func (k *Keeper) mayWrite() bool { return k.active && k.Fresh() }

// recordFor returns the record of the registration with the wish's UID, and whether it is new.
func (k *Keeper) recordFor(key types.NamespacedName, wish Wish) (*record, bool) {
	r := k.records[key]
	if r != nil && r.wish.UID == wish.UID {
		return r, false
	}
	if r != nil {
		k.orphan(r)
	}
	r = &record{key: key, lifecycle: wish.Lifecycle, since: time.Now()}
	k.records[key] = r
	return r, true
}

func (k *Keeper) setWish(r *record, wish Wish) {
	moved := r.wish.Entry != nil && wish.Entry != nil && !r.wish.Entry.sameEndpoint(wish.Entry)
	if moved || r.wanted() == wish.Unlist.Present() || r.wish.LatchStored != wish.LatchStored || r.wish.KeepServing != wish.KeepServing {
		r.since = time.Now()
	}
	// Sharing the held entry halves the memory of a settled registration.
	if r.held != nil && wish.Entry != nil && r.held.Service == wish.Entry.Service && r.held.sameEndpoint(wish.Entry) && r.held.sameValues(wish.Entry) {
		wish.Entry = r.held
	}
	r.wish = wish
}

// Deleted is the Unlist cause of a registration that is being deleted.
var Deleted = kube.Cause{Reason: "Deleted", Message: "The registration is being deleted."}

// orphan frees a record's name. It lives on as its address's holder until its entry is withdrawn.
func (k *Keeper) orphan(r *record) {
	delete(k.records, r.key)
	wish := r.wish
	wish.Deleted, wish.Unlist = true, Deleted
	k.setWish(r, wish)
	k.advance(r)
}

// advance moves a record on after anything that may concern it.
func (k *Keeper) advance(r *record) {
	if r.forgotten {
		return
	}
	if !r.busy {
		q := k.decide(r)
		if q != r.queue && q != nil {
			q.push(r)
		}
		if r.queue = q; q != nil {
			k.pump(q)
		}
	}
	k.OnChange(r.key)
}
