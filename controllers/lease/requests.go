package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/fair"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// Limits bound the load on each server. Heartbeats are outside them.
type Limits struct {
	// Concurrency is the most registrations in flight. A server that slows down gets fewer.
	// Deregistrations get four times as many.
	Concurrency int
	// RegistrationsPerSecond is the most registrations started in a second.
	RegistrationsPerSecond int
}

const (
	// closeTimeout bounds the wait for a heartbeat in flight, and the deregistration after it.
	closeTimeout = 40 * time.Second
	// wholeService is the most requests of one service that go before another namespace has its turn.
	// Consumers cache a partial list for half a minute, so a service is best sent as a whole.
	wholeService = 100
)

var (
	errStaleLock    = errors.New("the leader lock is stale")
	errNoConnection = errors.New("there is no connection to its server")
	errTooLate      = errors.New("the server is too slow to accept it in time")
)

// budgetKey gives each server budgets of its own, so that one that hangs delays no other. Deregistrations
// have their own too, and so overtake any backlog of registrations.
type budgetKey struct {
	server server.ID
	action lifecycle.Action
}

// reply is how a request ended. A registration that succeeded has a lease on its entry.
type reply struct {
	lifecycle.Reply
	lease registrar.InstanceLease
	entry *Entry
	// passedOn is true for a deregistration that sent nothing, because others share the entry.
	passedOn bool
}

// register lists the wanted entry, over the live lease if there is one.
func (k *Keeper) register(r *record) {
	if !k.admit(r, r.server()) {
		return
	}
	entry := r.wanted.on(cmp.Or(r.held, r.wanted).Service.Server).at(r.decision.Step)
	if s := k.slotOf(entry); s.conflict(r, entry).Present() || (entry.Shared() && time.Now().Before(s.restUntil) && r.decision.Stage != lifecycle.Leased) ||
		(r.held == nil && !k.occupy(r, entry)) {
		// Another registration has used the address since it was observed.
		r.leaveBudget()
		k.wake(r.key)
		return
	}
	if r.decision.Stage != lifecycle.Leased {
		r.client, r.decision.Stage = k.Servers.Get(r.server()).Client(), max(r.decision.Stage, lifecycle.Reserved)
		k.noteArrival(r)
	}
	client, previous, decision, places := r.client, r.lease, r.decision, r.budget
	answer := &reply{Reply: lifecycle.Reply{To: lifecycle.Register, Generation: r.plan.Generation}, entry: entry}
	k.send(r, answer, func() error {
		adapter, err := entry.adapter(client, k.options(k.MayBeat))
		if began := time.Now(); err == nil {
			answer.lease, err = adapter.Register(context.Background(), entry.registration())
			places.Adapt(began, err == nil)
		}
		if err == nil && decision.Course == lifecycle.Entering && decision.Standing != lifecycle.Recovering {
			metrics.RegistrationLatency.Observe(time.Since(decision.Since).Seconds())
		}
		if err == nil {
			_ = release(previous) // It has ended either way.
		}
		if !errors.Is(err, registrar.ErrUnauthorized) {
			k.OnWrite(entry.Service)
		}
		return err
	})
}

// deregister ends the lease, and removes the held entry.
func (k *Keeper) deregister(r *record) {
	entry, lease, since, s := r.held, r.lease, r.decision.Since, k.slotOf(r.held)
	// ended are the other leases whose last heartbeat must not overtake the request.
	ended := []registrar.InstanceLease{k.retiring[r.heldFor]}
	if s.othersStay(r) {
		k.passOn(r)
		return
	}
	if !k.admit(r, entry.Service.Server) {
		return
	}
	for sharer := range s.sharers(r, entry) {
		ended = append(ended, sharer.lease, k.retiring[sharer.heldFor])
	}
	client := cmp.Or(r.client, k.Servers.Get(entry.Service.Server).Client())
	k.countDeparture(r)
	k.send(r, &reply{Reply: lifecycle.Reply{To: lifecycle.Deregister}}, func() (err error) {
		for _, other := range ended {
			_ = release(other) // It has ended either way.
		}
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if lease != nil && !closedByUs(lease) && !errors.Is(lease.Err(), registrar.ErrInstanceGone) {
			err = lease.Close(ctx)
		} else if err = release(lease); err == nil {
			err = entry.Withdraw(ctx, client, k.permit)
		}
		if err == nil {
			metrics.DeregistrationLatency.Observe(time.Since(since).Seconds())
		}
		return err
	})
}

// passOn ends the lease, and leaves the entry to the others that share it.
func (k *Keeper) passOn(r *record) {
	lease, standIn := r.lease, k.retiring[r.heldFor]
	r.leaveBudget()
	k.countDeparture(r)
	stop(lease)
	k.send(r, &reply{Reply: lifecycle.Reply{To: lifecycle.Deregister}, passedOn: true}, func() error {
		_, _ = release(standIn), release(lease) // They have ended either way.
		return nil
	})
}

func (k *Keeper) abandon(r *record) {
	k.countDeparture(r)
	stop(r.lease)
	r.request = &reply{Reply: lifecycle.Reply{To: lifecycle.Deregister, Err: errTooLate}}
	k.finish(r, r.request)
}

// resume starts heartbeats for an inherited entry. It sends nothing itself.
func (k *Keeper) resume(r *record) {
	r.client = k.Servers.Get(r.held.Service.Server).Client()
	if lease, err := r.held.resume(r.client, k.options(k.MayBeat)); err == nil {
		k.hold(r, lease)
		r.awaitSight()
	} else {
		r.decision.Stage = lifecycle.Unleased
	}
	k.wake(r.key)
}

// hold makes a lease the record's own. Its Done wakes the reconciler.
func (k *Keeper) hold(r *record, lease registrar.InstanceLease) {
	key := r.key
	r.lease = lease
	registrar.AfterDone(lease, func() { k.wake(key) })
}

// awaitSight begins the wait for a list to show a new lease.
func (r *record) awaitSight() {
	r.leasedAt, r.sight = time.Now(), lifecycle.Unseen
	r.unlistableSince = r.leasedAt
}

// admit reports whether the decided request may start now. If not, the registration is woken when it may.
func (k *Keeper) admit(r *record, id server.ID) bool {
	key := budgetKey{id, r.decision.Action}
	if k.budgets[key] == nil {
		k.budgets[key] = &budget{Places: 4 * k.Limits.Concurrency, Turn: wholeService, Wake: k.wake}
		if perSecond := k.Limits.RegistrationsPerSecond; key.action == lifecycle.Register {
			k.budgets[key].Places, k.budgets[key].Pace = k.Limits.Concurrency, rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/10))
			k.budgets[key].Adaptive = true
		}
	}
	if r.budget != k.budgets[key] || !k.mayWrite() {
		r.leaveBudget()
	}
	if !k.mayWrite() {
		k.heldBack.add(r.key)
		return false
	}
	r.budget = k.budgets[key]
	return r.budget.Take(r.key, fair.Line{Tenant: r.key.Namespace, Batch: r.serviceName()})
}

func (r *record) leaveBudget() {
	if r.budget != nil && r.inFlight == lifecycle.None {
		r.budget.Drop(r.key)
		r.budget = nil
	}
}

// send makes a request in a goroutine of its own.
func (k *Keeper) send(r *record, answer *reply, request func() error) {
	r.inFlight, r.request = answer.To, answer
	k.inFlight.Go(func() {
		answer.Err = request()
		answer.Unsent = errors.Is(answer.Err, errStaleLock)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.finish(r, answer)
	})
}

// finish leaves a reply for the next decision.
func (k *Keeper) finish(r *record, answer *reply) {
	if k.records[r.key] != r {
		stop(answer.lease) // The keeper has stood down.
		return
	}
	r.inFlight, r.reply = lifecycle.None, answer
	r.leaveBudget()
	if answer.To == lifecycle.Register && !answer.Unsent {
		k.noteValues(r, answer.entry, answer.Err == nil)
	}
	if answer.To == lifecycle.Deregister && !answer.Unsent && !answer.passedOn {
		if k.noteDeparture(r.held, r, answer.Err); answer.Err != nil {
			k.OnAbandon(r.key, r.held, answer.Err)
		}
	}
	k.wake(r.key)
}

func (k *Keeper) collect(r *record) lifecycle.Reply {
	answer := r.reply
	if r.reply = nil; answer.lease != nil {
		// What lists have shown outlasts a step of a warm-up, which would otherwise cost two writes of the status.
		if r.decision.Stage == lifecycle.Leased && r.held.Step != answer.entry.Step && r.held.sameValues(answer.entry) {
			r.steppedAt = time.Now()
		} else {
			r.listed, r.suspected = kube.Cause{}, kube.Cause{}
			r.awaitSight()
		}
		r.held, r.mayBeCold = answer.entry, false
		k.hold(r, answer.lease)
	} else if answer.To == lifecycle.Deregister {
		r.lease = nil // It can be closed only once.
	}
	return answer.Reply
}

func (k *Keeper) noteFailure(r *record) {
	id := r.held.Service.Server
	metrics.LeaseEnds.WithLabelValues(id.Name, r.decision.Failure).Inc()
	k.Servers.Get(id).Recheck()
}

func (k *Keeper) countDeparture(r *record) {
	if r.decision.Stage == lifecycle.Leased {
		metrics.LeaseEnds.WithLabelValues(r.held.Service.Server.Name, metrics.Deregistered).Inc()
	}
}

func (k *Keeper) options(mayBeat func() bool) nacos.Options {
	return nacos.Options{Installation: k.Installation, Permit: k.permit, PermitHeartbeat: mayBeat}
}

func (k *Keeper) mayWrite() bool { return k.active && k.Fresh() }

// permit is the adapter's last question before it writes.
func (k *Keeper) permit() error {
	if !k.Fresh() {
		return errStaleLock
	}
	return nil
}

func closedByUs(lease registrar.InstanceLease) bool {
	return errors.Is(lease.Err(), registrar.ErrClosed)
}

// release stops a lease's heartbeats, and waits for one that is in flight. On r-nacos, a heartbeat that
// arrived after a deregistration would create the entry again.
func release(lease registrar.InstanceLease) error { return releaseWithin(lease, closeTimeout) }

// stop is release without the wait.
func stop(lease registrar.InstanceLease) { _ = releaseWithin(lease, 0) }

func releaseWithin(lease registrar.InstanceLease, patience time.Duration) error {
	releaser, ok := lease.(registrar.Releaser)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return releaser.Release(ctx)
}
