package lifecycle

import "time"

// Facts are all that a decision depends on, apart from the state and the time.
type Facts struct {
	Plan

	// Reply and Loss are what happened since the last decision. Each is reported once.
	Reply Reply
	Loss  Loss
	// InFlight is the request that has yet to be answered. There is at most one.
	InFlight Action

	// Held is the entry whose address the registration holds.
	Held Held
	// Wanted is the place in which the plan would list the pod.
	Wanted Place
}

// Action is something to do in Nacos.
type Action uint8

// The actions.
const (
	None Action = iota
	// Register takes the address, and sends one registration. Over a live lease, that is an edit.
	Register
	// Resume starts heartbeats for an inherited entry.
	Resume
	// Deregister ends the lease, and sends one deregistration.
	Deregister
	// Abandon ends the lease, and leaves the entry to the sweep.
	Abandon
)

// Reply is how a request ended.
type Reply struct {
	To  Action
	Err error
	// Unsent is true if the request never left, because the lock had gone stale.
	Unsent bool
	// Generation is that of the spec that was sent.
	Generation int64
}

// Loss is the end of a live lease. Err is nil if it has not ended.
type Loss struct {
	Err error
	// Unconfirmed is true for a resumed lease that never had a good heartbeat.
	Unconfirmed bool
	// Age is how long the lease lived.
	Age time.Duration
}

// Held describes the entry whose address a registration holds.
type Held struct {
	Drift Drift
	// Edited is true if its weight, metadata or timings differ from the spec's.
	Edited bool
	// Step is the weight of the warm-up's step that was sent, or zero for the whole weight.
	Step float64
	// Claimed is true while the stored status may still name it.
	Claimed           bool
	Persistent        bool
	Interval, Timeout time.Duration
	Server            Server
	Twin              Twin
	// Conflict is why an edit would overwrite the values of the others that share the address.
	Conflict Cause
	// Heir is true while no other pod keeps a shared entry listed, and one is about to.
	Heir bool
	// LeasedAt is when its latest lease began, and Sight is what lists have shown of it since.
	LeasedAt time.Time
	Sight    Sight
	// ListFrom is when lists are first asked for it. That is LeasedAt, except in a burst of registrations.
	ListFrom time.Time
	// UnlistableSince is when the present run of failed lists began, or ListFrom if none has succeeded.
	UnlistableSince time.Time
}

// Sight is what lists have shown of an entry.
type Sight uint8

// The sights.
const (
	Unseen Sight = iota
	// Unlistable means that the last list failed.
	Unlistable
	// Callable is enabled, healthy, and with the weight that was sent.
	Callable
	// Hidden is offline or with another weight, and lists have had time to catch up.
	Hidden
)

// Drift is how far a held entry is from the wanted one.
type Drift uint8

// The drifts, the smallest first.
const (
	InPlace Drift = iota
	// OtherServer means that the NacosServer's URL has been edited.
	OtherServer
	// Moved means that the pod has another address, or none.
	Moved
	// Foreign means that the entry is of an earlier pod or registration with the same name.
	Foreign
)

// Twin is what the same pod's entry on another server is doing. Two URLs may be one Nacos, in which case
// the twin's deregistration removes both.
type Twin uint8

// What a twin does.
const (
	TwinQuiet Twin = iota
	TwinLeaving
	TwinLeft
)

// Place is an address in a service on a server.
type Place struct {
	Server Server
	// InUse is why the address cannot be had.
	InUse Cause
	// Sweeping is true while an orphan is being removed from the address.
	Sweeping bool
	// RestUntil follows a deregistration with an unknown result, which could still remove the next holder.
	RestUntil time.Time
}

// Server is a connection's health.
type Server struct {
	// Probed is when the last finished probe began. It is zero until there has been one.
	Probed time.Time
	// Answers is true if that probe succeeded. A missing Secret can be a problem all the same.
	Answers bool
	Problem Cause
}

func (s Server) ready() bool { return s.Answers && !s.Problem.Present() }
