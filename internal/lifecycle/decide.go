package lifecycle

import (
	"cmp"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

const (
	// statusPatience is how long the status waits for a deregistration, so that one write is usually enough.
	statusPatience = 500 * time.Millisecond
	// maxQueueing is how long a deregistration waits for its turn. It bounds the time that a finalizer holds.
	maxQueueing = 40 * time.Second
	// heirPatience is how long a shared entry outlasts its last pod, for a serving one that has yet to register.
	heirPatience = 2 * time.Second
)

var registering = Because(v1alpha1.ReasonRegistering, "The pod is serving, and is about to be registered.")

// Decision is a registration's next state, what to do in Nacos, and what its status should say.
type Decision struct {
	State
	Action Action
	// Step is the weight to register during a warm-up, and zero otherwise.
	Step float64
	// Failure is the reason of a latch that this decision closed.
	Failure string

	Phase v1alpha1.Phase
	// Why is the cause of a phase other than Registered, and Edit is why a live lease lacks an edit.
	Why, Edit Cause
	// Kept is true while KeepServing holds the gate open without a lease.
	Kept bool
	// Deregistering is true while Nacos may still hold an entry that must go.
	Deregistering bool
	// Settling is true while a reply is about to decide the phase. Storing the status then would cost a
	// write, and could close a gate for a moment.
	Settling bool

	// RetryAfter and AwaitProbe ask for another decision after a time, and after the server's next probe.
	RetryAfter time.Duration
	AwaitProbe bool
	// AwaitList asks for lists of the service, because the gate waits for one to show the entry.
	AwaitList bool
}

// Decide is the whole lifecycle of a registration.
func Decide(state State, f Facts, now time.Time) Decision {
	d := Decision{State: state}
	d.noteLoss(f, now)
	d.noteReply(f, now)
	if f.InFlight == None {
		d.startLifecycleIfDue(f, now)
		d.stopWaitingToResume(f, now)
		d.confirm(f, now)
		// An address passes on only once no status names it, or a crash could leave it with two holders.
		if d.Stage == Reserved && d.mustLeave(f) && !f.Held.Claimed {
			d.Stage = Absent
		}
	}
	d.warmUp(f, now)
	d.setCourse(f, now)

	switch {
	case d.Course == Leaving:
		d.leave(f, now)
	case f.InFlight != None:
		d.Settling = true
	case d.Stage == Inherited:
		d.resume(f)
	case d.Stage == Leased:
		d.edit(f, now)
	case d.Course == Entering:
		d.register(f, now)
	}
	d.describe(f)
	return d
}

// mustLeave reports whether the held entry no longer belongs in Nacos.
func (s *State) mustLeave(f Facts) bool {
	switch {
	case f.Goal != List || f.Held.Drift >= Moved || s.Standing == Resting:
		return true
	case s.Stage >= Inherited:
		return false
	case s.Standing == Terminated || f.Hold.Present():
		return !s.keeps(f)
	default:
		return f.Held.Drift == OtherServer // Only a live lease keeps a server whose URL was edited.
	}
}

// keeps reports whether KeepServing applies. It excuses Nacos and the access rules, but not the pod.
func (s *State) keeps(f Facts) bool {
	return f.KeepServing && f.Goal >= Bar && s.Pod.Leased && s.Pod.UID == f.Pod && (s.Stage == Absent || f.Held.Drift < Moved)
}

func (d *Decision) setCourse(f Facts, now time.Time) {
	mayBeListed := d.Stage >= Unleased || f.InFlight == Register
	d.Deregistering = f.InFlight == Deregister || (mayBeListed && d.mustLeave(f))
	// If the entry went before the latch is stored, a crash would leave a Registered status without an
	// entry, and the next leader would register it again.
	latchFirst := d.Standing == Terminated && f.Goal != Delete && (!f.LatchStored || f.Stale)

	course := Staying
	switch {
	case d.Deregistering && !latchFirst:
		course = Leaving
	case f.Goal == List && d.Stage < Inherited && d.Standing != Terminated && d.Standing != Resting:
		course = Entering
	}
	if course != d.Course {
		d.Course, d.Since = course, now
	}
}

func (d *Decision) leave(f Facts, now time.Time) {
	if d.Settling = d.wait(d.Since.Add(statusPatience), now); f.InFlight != None || (f.Held.Heir && d.wait(d.Since.Add(heirPatience), now)) {
		return
	}
	if d.Action = Abandon; d.wait(d.Since.Add(maxQueueing), now) {
		d.Action = Deregister
	}
}

// resume waits for the server to take the login. Beating sooner would let one failed login end every lease.
func (d *Decision) resume(f Facts) {
	if d.Settling = true; f.Held.Server.Answers {
		d.Action, d.Stage = Resume, Leased
	} else {
		d.AwaitProbe = true
	}
}

// stopWaitingToResume gives an inherited lease up when Nacos would. It then waits like any new registration.
func (d *Decision) stopWaitingToResume(f Facts, now time.Time) {
	if d.Stage == Inherited && !f.Held.Server.Answers && !d.wait(d.Since.Add(f.Held.Timeout), now) {
		d.Stage = Unleased
	}
}

// edit sends one registration over a live lease whose values are out of date.
func (d *Decision) edit(f Facts, now time.Time) {
	if d.Standing == Normal && !f.Held.Edited && f.Held.Step == d.Step {
		return
	}
	// The next step of a warm-up is a new edit, as a change to the spec is.
	if failedStep, _ := d.stepAt(f, d.FailedAt); d.Standing == EditRefused && d.FailedGeneration == f.Generation && failedStep == d.Step {
		if d.Edit = d.Fault; !f.AutoRecover || !d.mayRetry(f, f.Held.Server, now) {
			return
		}
	}
	obstacle := cmp.Or(f.Hold, f.Held.Conflict, f.Held.Server.Problem)
	if d.AwaitProbe = !f.Held.Server.ready(); obstacle.Present() {
		d.Edit = Cause{Reason: v1alpha1.ReasonEditWaiting, Message: obstacle.Message}
		return
	}
	if d.Settling = true; f.Held.Server.ready() {
		d.Action = Register
	}
}

func (d *Decision) register(f Facts, now time.Time) {
	d.AwaitProbe = !f.Wanted.Server.ready()
	// The status is written first if it lacks the address, or still names the last one.
	unwritten := !f.Prepared || f.Stale || (d.Stage == Reserved && d.mustLeave(f))
	if obstacle(f).Present() || unwritten {
		return
	}
	if d.Settling = true; f.Wanted.Server.ready() && !f.Wanted.Sweeping && !d.wait(f.Wanted.RestUntil, now) {
		d.Action = Register
	}
}

// obstacle is why there is no lease, unless one is on its way.
func obstacle(f Facts) Cause {
	switch {
	case f.Goal == List:
		return cmp.Or(f.Hold, f.Wanted.InUse, f.Wanted.Server.Problem)
	case Starting(f.Why.Reason):
		return cmp.Or(f.Hold, f.Why) // The pod will meet that obstacle next, so it is the one to show.
	default:
		return f.Why
	}
}

func (d *Decision) describe(f Facts) {
	switch {
	case d.Standing == Terminated:
		// A latch is stored at once, whatever else is under way.
		d.Phase, d.Why, d.Settling = v1alpha1.PhaseTerminated, d.Fault, false
	case d.Stage >= Inherited && !d.Deregistering:
		d.Phase = v1alpha1.PhaseRegistered
	case d.Standing == Resting && f.Goal == List:
		d.Phase, d.Why = v1alpha1.PhaseWaiting, AddressResting
	default:
		d.Phase, d.Why = v1alpha1.PhaseWaiting, cmp.Or(obstacle(f), registering)
	}
	d.Kept = d.Phase != v1alpha1.PhaseRegistered && d.keeps(f)
}

// wait reports whether a moment has yet to come, and if so asks for another decision then.
func (d *Decision) wait(until, now time.Time) bool {
	left := until.Sub(now)
	if left > 0 && (d.RetryAfter == 0 || left < d.RetryAfter) {
		d.RetryAfter = left
	}
	return left > 0
}
