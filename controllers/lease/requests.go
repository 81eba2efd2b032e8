package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// These two and the adapter's deadline for a request add up to the time that a finalizer can hold.
const (
	// maxQueueing is how long a deregistration waits for its turn before it is left to the sweep.
	maxQueueing = 40 * time.Second
	// maxBeatWait is how long it then waits for a heartbeat in flight.
	maxBeatWait = 30 * time.Second
)

var (
	errStaleLock    = errors.New("the lock is stale")
	errNoConnection = errors.New("there is no connection to its server")
	errTooLate      = errors.New("the server is too slow to take it in time")
)

// register returns the request that lists the wished entry, over the live lease if there is one.
func (k *Keeper) register(r *record) func() {
	entry, generation := r.wish.Entry.on(r.held.Service.Server), r.wish.Generation
	previous := r.lease
	if previous == nil {
		r.client = k.Servers.Get(entry.Service.Server).Client()
	}
	client := r.client
	r.renew = false
	return func() {
		lease, err := k.open(r, client, entry, (*nacos.Registrar).Register)

		k.mu.Lock()
		var surplus *nacos.Lease
		switch {
		case errors.Is(err, errStaleLock):
			r.renew = previous != nil
		case r.forgotten:
			surplus = lease
		case err != nil && previous != nil:
			r.refusedGeneration, r.refusal = generation, kube.Because(v1alpha1.ReasonEditRefused,
				"The edit was not acknowledged: %s. The earlier lease lives on. Edit the spec or raise spec.lifecycle to try again.",
				registrar.Cause(err))
		case err != nil:
			// A refusal leaves nothing behind, but a request without a clear answer may have landed.
			r.sent = r.sent || !errors.Is(err, registrar.ErrUnauthorized)
			k.terminate(r, "The registration failed", err)
		case r.latch.Present():
			// The old lease was lost while its edit was in flight, and a latch never opens by itself.
			surplus, r.sent = lease, true
		default:
			surplus = r.lease
			k.granted(r, entry, lease)
		}
		k.mu.Unlock()
		_ = release(surplus) // The lease has ended either way.
	}
}

func (k *Keeper) granted(r *record, entry *Entry, lease *nacos.Lease) {
	if r.recovering {
		r.recoveries++
	} else if r.lease == nil {
		metrics.RegistrationLatency.Observe(time.Since(r.since).Seconds())
	}
	r.held, r.sent, r.lease, r.leasedAt = entry, true, lease, time.Now()
	r.pod.Leased, r.recovering = true, false
	r.refusal, r.listed, r.suspected = kube.Cause{}, kube.Cause{}, kube.Cause{}
	k.OnWrite(entry.Service)
	// A process that was frozen can see a lease end before it is recorded here.
	if lease.Err() != nil {
		k.lost(r)
	}
}

// withdraw returns the request that removes the held entry. It is tried once: the sweep removes what it leaves.
func (k *Keeper) withdraw(r *record) func() {
	entry, lease, since := r.held, r.lease, r.since
	client := cmp.Or(r.client, k.Servers.Get(entry.Service.Server).Client())
	if r.lease, r.resumeBy = nil, (time.Time{}); lease != nil {
		metrics.LeaseEnds.WithLabelValues(entry.Service.Server.Name, metrics.Deregistered).Inc()
	}
	late := time.Since(since) > maxQueueing
	return func() {
		// A heartbeat that arrived after the deregistration would re-create the entry on r-nacos.
		err := errTooLate
		if release(lease) == nil && !late {
			err = k.deregister(client, entry)
		}

		k.mu.Lock()
		defer k.mu.Unlock()
		if r.forgotten || errors.Is(err, errStaleLock) {
			return
		}
		k.vacate(r, departure{requested: true, uncertain: err != nil})
		if err != nil {
			k.OnAbandon(r.key, entry, err)
		} else {
			metrics.DeregistrationLatency.Observe(time.Since(since).Seconds())
		}
		r.since = time.Now()
	}
}

// lost handles the end of the record's live lease.
func (k *Keeper) lost(r *record) {
	lease := r.lease
	r.lease = nil
	gone := errors.Is(lease.Err(), registrar.ErrInstanceGone)
	if gone && !r.held.Persistent {
		r.sent = false
	}
	switch {
	case gone && (!lease.Confirmed() || k.removedByTwin(r)):
		// The entry expired between two leaders, or we removed it. That is no failure, so it is registered again.
		r.since = time.Now()
	case r.held.Pod == r.pod.UID:
		// A lease that had a good heartbeat ends a run of failures.
		if time.Since(r.leasedAt) > 2*r.held.Timings.WithDefaults().HeartbeatInterval {
			r.failures = 0
		}
		k.terminate(r, "A heartbeat failed", lease.Err())
	}
}

// terminate closes the latch.
func (k *Keeper) terminate(r *record, what string, err error) {
	reason := v1alpha1.ReasonUnavailable
	if errors.Is(err, registrar.ErrUnauthorized) {
		reason = v1alpha1.ReasonUnauthorized
	} else if errors.Is(err, registrar.ErrInvalid) {
		reason = v1alpha1.ReasonInvalid
	}
	mend := "Nothing more is sent until you raise spec.lifecycle, as kubectl nacos recover does."
	if r.wish.AutoRecover {
		mend = "The policy starts a new lifecycle when Nacos answers."
	}
	r.latch, r.latchedAt = kube.Because(reason, "%s: %s. %s", what, registrar.Cause(err), mend), time.Now()
	r.since, r.renew = r.latchedAt, false
	r.failures++

	id := r.held.Service.Server
	metrics.LeaseEnds.WithLabelValues(id.Name, reason).Inc()
	k.Servers.Get(id).Recheck()
	k.OnWrite(r.held.Service)
}

// open registers or resumes an entry.
func (k *Keeper) open(r *record, client *nacos.Client, entry *Entry,
	how func(*nacos.Registrar, context.Context, registrar.Registration) (registrar.InstanceLease, error),
) (*nacos.Lease, error) {
	if client == nil {
		return nil, errNoConnection
	}
	options := entry.options(k.Installation)
	options.Permit = k.permit
	options.OnLoss = func(ended registrar.InstanceLease) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if r.lease == ended {
			k.lost(r)
			k.advance(r)
		}
	}
	adapter, err := nacos.NewRegistrar(client, options)
	if err != nil {
		return nil, err
	}
	lease, err := how(adapter, context.Background(), entry.registration())
	if err != nil {
		return nil, err
	}
	return lease.(*nacos.Lease), nil
}

func (k *Keeper) deregister(client *nacos.Client, entry *Entry) error {
	if client == nil {
		return errNoConnection
	}
	return entry.Withdraw(context.Background(), client, k.permit)
}

// permit is the adapter's last question before it writes.
func (k *Keeper) permit() error {
	if !k.Fresh() {
		return errStaleLock
	}
	return nil
}

// release stops a lease's heartbeats, and waits for one that is in flight.
func release(lease *nacos.Lease) error {
	if lease == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxBeatWait)
	defer cancel()
	return lease.Release(ctx)
}
