package nacos

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

var (
	errLeaseClosed   = registrar.Errorf(registrar.ErrClosed, "the lease was closed")
	errLeaseReleased = registrar.Errorf(registrar.ErrClosed, "the lease was handed over, and its instance left in Nacos")
)

// Lease keeps one instance listed. Between heartbeats it is a timer, not a goroutine.
type Lease struct {
	owner *Registrar
	// query is the lease's private copy of the registration, encoded once. Its first identityLength
	// bytes name the instance.
	query          string
	identityLength int
	phase          time.Duration
	done           chan struct{}
	place          int // in owner.leases, under owner.mu

	mu    sync.Mutex
	timer *time.Timer
	due   time.Time
	// lastBeat is when the latest heartbeat left. It is zero while the next one must not be put off.
	lastBeat time.Time
	// visibleBy is when reads must show a new persistent instance. It is zero once one has.
	visibleBy time.Time
	// inFlight is closed when the lease's one request ends, and is nil while there is none.
	inFlight  chan struct{}
	afterDone *callback
	err       error
	closeErr  error
	confirmed bool
	// settled means that no deregistration is owed: it has been started, or is not wanted.
	settled bool
}

type callback struct {
	f    func()
	next *callback
}

var (
	_ registrar.InstanceLease = (*Lease)(nil)
	_ registrar.Releaser      = (*Lease)(nil)
)

func newLease(owner *Registrar, endpoint registrar.Endpoint, instance registrar.Instance) *Lease {
	identity := owner.options.identityQuery(endpoint)
	return &Lease{
		owner:          owner,
		query:          identity + owner.options.valuesQuery(instance),
		identityLength: len(identity),
		phase:          phaseOf(identity+owner.options.Sharer, owner.options.Timings.HeartbeatInterval),
		done:           make(chan struct{}),
	}
}

// Done is closed, for good, when the lease ends.
func (l *Lease) Done() <-chan struct{} { return l.done }

// AfterDone calls f in a goroutine of its own once Done is closed. [registrar.AfterDone] uses it.
func (l *Lease) AfterDone(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		go f()
	} else {
		l.afterDone = &callback{f, l.afterDone}
	}
}

// Err is nil while the lease lives, and afterwards always the same error.
func (l *Lease) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Confirmed reports whether Nacos has acknowledged this lease's registration or any of its heartbeats.
// A resumed lease that ends unconfirmed lost its instance before it began.
func (l *Lease) Confirmed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.confirmed
}

// Close ends the lease, waits for a heartbeat in flight, and sends one deregistration. Later calls
// return that request's result. If ctx ends before the request is made, a later call can still make it.
//
// A lease that has failed is deregistered too, unless Nacos said that its ephemeral instance was gone.
func (l *Lease) Close(ctx context.Context) error {
	l.stop(errLeaseClosed)
	if err := l.lockIdle(ctx); err != nil {
		return err
	}
	if l.settled {
		defer l.mu.Unlock()
		return l.closeErr
	}
	if err := ctx.Err(); err != nil {
		l.mu.Unlock()
		return registrar.Canceled(err)
	}
	l.settled = true
	l.inFlight = make(chan struct{})
	l.mu.Unlock()

	err := l.owner.write(ctx, OpDeregister, http.MethodDelete, l.query[:l.identityLength])

	l.mu.Lock()
	l.closeErr = err
	l.land()
	l.mu.Unlock()
	l.owner.forget(l)
	return err
}

// Release ends the lease and leaves its instance listed, for a successor to resume. It returns once no
// request is in flight. Whatever it returns, a later Close sends nothing.
func (l *Lease) Release(ctx context.Context) error {
	l.mu.Lock()
	l.end(errLeaseReleased)
	l.settled = true
	l.mu.Unlock()
	l.owner.forget(l)

	if err := l.lockIdle(ctx); err != nil {
		return err
	}
	l.mu.Unlock()
	return nil
}

func (l *Lease) stop(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(reason)
}

// end latches the first reason. It needs mu.
func (l *Lease) end(reason error) {
	if l.err != nil {
		return
	}
	l.err = reason
	l.timer.Stop()
	close(l.done)
	for ; l.afterDone != nil; l.afterDone = l.afterDone.next {
		go l.afterDone.f()
	}
}

// lockIdle takes mu at a moment when no request is in flight. On r-nacos, a heartbeat that was
// overtaken by the deregistration would bring the instance back.
func (l *Lease) lockIdle(ctx context.Context) error {
	for {
		l.mu.Lock()
		inFlight := l.inFlight
		if inFlight == nil {
			return nil
		}
		l.mu.Unlock()
		select {
		case <-inFlight:
		case <-ctx.Done():
			return registrar.Canceled(ctx.Err())
		}
	}
}

// land marks the end of the request in flight. It needs mu.
func (l *Lease) land() {
	close(l.inFlight)
	l.inFlight = nil
}

// address returns the instance's IP and port. It is rarely needed, so the lease keeps it only in its query.
func (l *Lease) address() string {
	identity, _ := url.ParseQuery(l.query[:l.identityLength]) // We encoded it.
	return joinAddress(identity.Get("ip"), identity.Get("port"))
}

func joinAddress(ip, port string) string { return net.JoinHostPort(strings.Trim(ip, "[]"), port) }
