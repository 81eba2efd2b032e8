package registrar

import "context"

// InstanceRegistrar lists instances in one registry.
type InstanceRegistrar interface {
	// Register lists the instance with one request and returns the lease that keeps it listed.
	// The context bounds that request only, not the lease.
	Register(context.Context, Registration) (InstanceLease, error)
	// Capabilities says which optional interfaces work on this registrar and its leases.
	Capabilities() Capabilities
	// Close closes every lease that the registrar accepted, and reports the deregistrations that failed.
	Close() error
}

// InstanceLease keeps one instance listed until it is closed or one heartbeat fails.
// It never retries, reconnects or registers again.
type InstanceLease interface {
	// Done is closed, for good, when the lease ends.
	Done() <-chan struct{}
	// Err is nil while the lease lives, and afterwards always the same [*Error].
	Err() error
	// Close ends the lease and sends at most one deregistration, however often it is called.
	Close(context.Context) error
}

// Capabilities lists the optional parts of the contract that an adapter keeps.
type Capabilities struct {
	// Handover means that the registrar is a [Resumer] and its leases are [Releaser]s.
	Handover bool
	// Withdrawal means that the registrar is a [Withdrawer].
	Withdrawal bool
}

// Releaser is a lease that can be given up while its instance stays listed.
type Releaser interface {
	// Release ends the lease without deregistering, and returns once no heartbeat is in flight.
	// A later Close sends nothing.
	Release(context.Context) error
}

// Resumer is a registrar that can take over an instance that is already listed.
type Resumer interface {
	// Resume starts heartbeats without registering. It sends nothing itself: if the instance has
	// expired, the first heartbeat ends the lease with [ErrInstanceGone].
	Resume(context.Context, Registration) (InstanceLease, error)
}

// Withdrawer is a registrar that can remove an instance for which it holds no lease.
type Withdrawer interface {
	// Withdraw sends one deregistration.
	Withdraw(context.Context, Registration) error
}

// AfterDone calls f in a goroutine of its own once the lease's Done is closed. A lease with a method
// AfterDone(func()) is asked to do so itself, which saves a waiting goroutine for each lease of a fleet.
func AfterDone(lease InstanceLease, f func()) {
	if notifier, ok := lease.(interface{ AfterDone(func()) }); ok {
		notifier.AfterDone(f)
		return
	}
	go func() {
		<-lease.Done()
		f()
	}()
}
