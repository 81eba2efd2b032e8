package lease

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

// Wish is what Kubernetes wants of one registration.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
type Wish struct {
	UID                   types.UID
	Generation, Lifecycle int64
	// Service is where the registration lists. Its server's URL is empty while the NacosServer is unusable.
	Service server.Service
	// Pod and Revision are those of the pod, if there is one that the registration may speak for.
	Pod      types.UID
	Revision string
	// Entry is what would be listed. It is known as soon as the pod has an address, before it serves.
	Entry *Entry

	// Unlist is why the entry must not be in Nacos. It is always present when Entry is nil.
	Unlist kube.Cause
	// Hold is why no registration may be sent. It ends no lease.
	Hold kube.Cause

	// Prepared is true once all that a withdrawal would need is stored.
	Prepared bool
	// LatchStored is true once status says Terminated and the gate has closed.
	LatchStored bool
	// KeepServing is true when a failure of Nacos must leave the entry and the gate as they are.
	KeepServing bool
	// AutoRecover is true when a new lifecycle starts by itself.
	AutoRecover bool
	// Deleted is true when the registration is being deleted, or is gone.
	Deleted bool
}

// Deleted is the Unlist cause of a registration that is being deleted.
//
// Deprecated: It belongs to [Wish].
var Deleted = kube.Cause(lifecycle.Deleted)

// Inheritance is a registration as the last leader stored it, and what it should be now.
//
// Deprecated: It belongs to [Keeper.TakeOver].
type Inheritance struct {
	Stored *v1alpha1.InstanceRegistration
	Wish   Wish
}

// wishes stand in for a reconciler: the keeper decides again by itself whenever a registration is woken.
type wishes struct {
	used atomic.Bool
	mu   sync.Mutex
	all  map[types.NamespacedName]Wish

	wokenMu sync.Mutex
	woken   []types.NamespacedName
}

// Want states what a registration should be. It never blocks.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (k *Keeper) Want(key types.NamespacedName, wish Wish) { k.step(key, &wish) }

// Forget says that a registration is gone. Its entry is withdrawn all the same.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (k *Keeper) Forget(key types.NamespacedName) { k.step(key, &Wish{Deleted: true}) }

// State returns where a registration stands. It is false until the registration has had a wish.
//
// Deprecated: Read the registration's status.
func (k *Keeper) State(key types.NamespacedName) (State, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r := k.records[key]; r != nil && r.plan.UID != "" {
		return r.state(), true
	}
	return State{}, false
}

// TakeOver begins a term with every registration there is.
//
// Deprecated: Run the reconcilers with controllers.NewManager.
func (k *Keeper) TakeOver(all []Inheritance) {
	registrations, plans := make([]v1alpha1.InstanceRegistration, len(all)), make([]lifecycle.Plan, len(all))
	for i, each := range all {
		registrations[i], plans[i] = *each.Stored, each.Wish.plan()
		registrations[i].UID = each.Wish.UID
	}
	k.wishes.mu.Lock()
	k.wishes.used.Store(true)
	k.wishes.all = nil
	k.Inherit(registrations, plans)
	for _, each := range all {
		k.stepLocked(client.ObjectKeyFromObject(each.Stored), &each.Wish)
	}
	k.wishes.mu.Unlock()
	k.WakeAll()
}

// Evict is [Keeper.Sweep] for an address without brackets.
//
// Deprecated: Use [Keeper.Sweep].
func (k *Keeper) Evict(service server.Service, address netip.AddrPort, persistent bool, listedAt time.Time) (Verdict, error) {
	return k.Sweep(&Entry{Service: service, Address: address, Persistent: persistent}, listedAt)
}

// drive reports whether the keeper works from wishes, and if so decides again.
func (k *Keeper) drive(key types.NamespacedName) bool {
	if !k.wishes.used.Load() {
		return false
	}
	k.wishes.wokenMu.Lock()
	defer k.wishes.wokenMu.Unlock()
	k.wishes.woken = append(k.wishes.woken, key)
	// Goroutines start in any order, so each takes the oldest key rather than its own.
	go func() {
		k.wishes.mu.Lock()
		defer k.wishes.mu.Unlock()
		k.wishes.wokenMu.Lock()
		oldest := k.wishes.woken[0]
		k.wishes.woken = k.wishes.woken[1:]
		k.wishes.wokenMu.Unlock()
		k.stepLocked(oldest, nil)
	}()
	return true
}

func (k *Keeper) step(key types.NamespacedName, changed *Wish) {
	k.wishes.mu.Lock()
	defer k.wishes.mu.Unlock()
	k.stepLocked(key, changed)
}

func (k *Keeper) stepLocked(key types.NamespacedName, changed *Wish) {
	if k.wishes.all == nil {
		k.wishes.all = map[types.NamespacedName]Wish{}
	}
	if changed != nil {
		k.wishes.all[key] = *changed
	}
	wish := k.wishes.all[key]
	if wish.UID == "" {
		delete(k.wishes.all, key)
	}
	state, facts := k.Observe(key, wish.plan(), wish.Entry)
	decision := lifecycle.Decide(state, facts, time.Now())
	if k.Act(key, decision).UID != "" && decision.RetryAfter > 0 {
		time.AfterFunc(decision.RetryAfter, func() { k.drive(key) })
	}
	k.OnChange(key)
}

func (w *Wish) plan() lifecycle.Plan {
	plan := lifecycle.Plan{
		UID: w.UID, Generation: w.Generation, Lifecycle: w.Lifecycle, Server: w.Service.Server.Name, ServerURL: w.Service.Server.URL,
		Pod: w.Pod, Revision: w.Revision, Why: lifecycle.Cause(w.Unlist), Hold: lifecycle.Cause(w.Hold),
		KeepServing: w.KeepServing, AutoRecover: w.AutoRecover, Prepared: w.Prepared, LatchStored: w.LatchStored,
	}
	if w.Entry != nil {
		plan.Address = w.Entry.Address
	}
	switch {
	case w.Deleted || w.UID == "":
		plan.Goal = lifecycle.Delete
	case w.Unlist.Present() || w.Entry == nil:
		plan.Goal = lifecycle.Unlist
	default:
		plan.Goal = lifecycle.List
	}
	return plan
}
