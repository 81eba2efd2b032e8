package supervision

import (
	"cmp"
	"math"
	"slices"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

const (
	// RepeatInterval is how often a hiding mark is written again. Nacos can lose one and still show it in its catalog.
	RepeatInterval = 10 * time.Second
	// MarkSpread is how long a mark takes to reach the catalog, and every member of a cluster.
	MarkSpread = 3 * time.Second
	// markLife outlasts the timer of a mark: 60 s, and up to 5 s more until Nacos's cleaner runs.
	markLife = 70 * time.Second
	// LongestLinger is when Nacos has dropped the entry of any app that has stopped.
	LongestLinger = 3 * time.Minute
)

// Step is one request to send.
type Step struct {
	Address
	Write
}

// Decision is what to send now, and what to store once that is done.
type Decision struct {
	Steps  []Step
	Status v1alpha1.SupervisedInstanceStatus
	// RetryAfter is when the decision changes by time alone. LookAfter is when the catalog is wanted again,
	// if that is sooner than usual. Each is zero for never.
	RetryAfter, LookAfter time.Duration
}

// judge holds what the rules share during one decision.
type judge struct {
	Facts
	Decision
	now time.Time
	// unfit is why the pod must be hidden.
	unfit lifecycle.Cause
	// held has the entries that stay under supervision.
	held []Entry
}

// Decide takes each stored entry one step further, and then judges the pod by all of them.
func Decide(f Facts, now time.Time) Decision {
	j := &judge{Facts: f, now: now, unfit: unfit(f), Decision: Decision{Status: *f.Object.Status.DeepCopy()}}
	j.Status.Entries, j.Status.ObservedGeneration = nil, f.Object.Generation
	if f.Pod != nil && f.Pod.Restarts != j.Status.WarmUp.Restarts {
		j.Status.WarmUp = v1alpha1.WarmUpStatus{Restarts: f.Pod.Restarts}
	}
	for _, e := range f.Entries {
		if e.Left.IsZero() {
			j.observe(&e)
		}
		if e.Left.IsZero() && !e.Denied && !givenUp(f.Object, f.Pod) && !j.leftover(e) {
			j.supervise(e)
			j.held = append(j.held, e)
		} else if j.release(e) {
			continue
		}
		j.Status.Entries = append(j.Status.Entries, e.SupervisedEntry)
	}
	if len(f.Entries) == 0 && len(f.New) > 0 {
		j.Status.FirstWeight, j.Status.Adopted = f.Object.Spec.Weight, !f.Pod.Gated || f.Pod.GateOpen
	}
	j.Status.Entries = append(j.Status.Entries, f.New...)
	j.report()
	if f.Hold.Present() {
		j.Steps = nil
	}
	return j.Decision
}

func unfit(f Facts) lifecycle.Cause {
	switch {
	case f.Pod == nil:
		return lifecycle.Because(v1alpha1.ReasonPodNotFound, "The pod is gone, or has finished.")
	case f.Object.Spec.Suspend:
		return lifecycle.Because(v1alpha1.ReasonSuspended, "The pod is suspended. Run kubectl nacos resume, or set spec.template.suspend to false in its policy.")
	}
	return lifecycle.NotServing(f.Pod, f.Node, f.Object.Spec.IgnoreReadinessGates)
}

// observe notes whether the app has registered, and what others have decided about its entry.
func (j *judge) observe(e *Entry) {
	if j.Read.IsZero() {
		return
	}
	seen, returned := e.Seen, !e.Registered
	e.Unmarked = e.Unmarked && e.Last.Action == None && (seen == nil || seen.Note == Note{})
	switch e.Registered = seen != nil; {
	case seen == nil:
	case seen.Note.Pod == j.Pod.UID:
		e.Offline, e.EditedWeight = seen.Offline && !seen.Note.Hidden, differing(seen.Weight, seen.Note.Weight)
	case seen.Note != Note{}: // It was decided for an earlier pod.
	case e.Last.Action == None && !e.Unmarked && j.Status.ShownAt == nil && !inService(j.Pod): // So may this be.
	case !j.spread(e.Last):
	case !seen.Offline && !e.Offline && (returned || j.Status.Phase == v1alpha1.VisibilityHidden): // Our mark was lost.
	default:
		e.Offline, e.EditedWeight = seen.Offline, differing(seen.Weight, *cmp.Or(e.OwnWeight, &j.Object.Spec.Weight))
	}
}

// leftover recognizes an entry of the last pod at this IP, which Nacos still had when this pod began.
func (j *judge) leftover(e Entry) bool {
	if e.Registered || e.OwnWeight == nil || j.Status.Adopted || j.Status.ShownAt == nil || slices.Contains(j.Remembered, e.EntryName) {
		return false
	}
	application, _ := Application(&j.Object.Spec, j.Pod)
	return e.EntryName != application.EntryName && len(j.Remembered) > 0
}

func (j *judge) supervise(e Entry) {
	switch {
	case e.Offline && e.Seen == nil && j.unfit.Present() && !j.Read.IsZero():
		j.hide(e) // The app is down, so the mark that holds that decision is about to expire.
	case e.Offline: // Any mark of ours would replace that decision.
	case j.unfit.Present():
		j.hide(e)
	default:
		j.show(e)
	}
}

func (j *judge) hide(e Entry) {
	if e.Last.Action != Hide || !j.wait(e.Last.At.Add(RepeatInterval)) || (e.Seen != nil && !e.Seen.Offline && j.spread(e.Last)) {
		j.send(e, j.marking(e, Hide))
	}
}

// show sends nothing for an entry that callers already see as they should, whether by our mark or without one.
func (j *judge) show(e Entry) {
	want, due := j.marking(e, Show), false
	switch seen := e.Seen; {
	case e.Last.Action != None && (e.Last.Action != Show || e.Last.Intended != want.Intended):
		due = true
	case seen == nil && e.Last.Action == None:
		// The last leader may have hidden the address. If it had shown the pod, the catalog can have its say first.
		due = !j.Read.IsZero() || j.Status.Phase != v1alpha1.VisibilityShown
	case seen == nil || !j.spread(e.Last):
	case seen.Note == Note{}:
		due = seen.Offline || differing(seen.Weight, want.Weight) != nil
	default:
		due = seen.Offline || seen.Note.Hidden || seen.Note.Pod != j.Pod.UID || seen.Note.Weight != want.Intended
	}
	if due {
		j.send(e, want)
	}
}

// release undoes the supervision of an entry, and reports whether its address can be forgotten.
func (j *judge) release(e Entry) (done bool) {
	left := !e.Left.IsZero()
	switch {
	case left && e.Successor == Heir, e.Last.Action == Expire && j.Awaited:
		return true
	case !left && e.Offline && (e.Registered || !e.Last.Theirs), !left && e.Unmarked,
		!left && e.EditedWeight != nil && e.Seen != nil && e.Seen.Note == Note{} && j.spread(e.Last):
		return true // The mark, if there is one, is not ours.
	case e.Last.Action == Expire && j.Outage.After(e.Last.At): // Nacos loses its timers when it restarts.
		j.send(e, Write{Action: Expire})
	case e.Last.Action == Expire:
		return !j.wait(e.Last.At.Add(markLife)) && !j.Hold.Present()
	case left && e.Successor == Nobody && e.Last.Action != Release && (e.Seen != nil || j.Read.IsZero()) && j.wait(e.Left.Add(LongestLinger)):
		// Nacos has yet to notice that the app has stopped.
		j.hide(e)
		j.lookAfter(time.Second)
	case e.Last.Action != Release:
		j.send(e, Write{Action: Release, Weight: ReleasedWeight(&j.Object.Status, e.SupervisedEntry, left)})
	case !left && e.EditedWeight != nil: // The mark is now the operator's.
		return true
	case j.wait(e.Last.At.Add(MarkSpread)):
	case e.StandIn: // It is left from a failed try, and would be taken for the app's.
		j.lookAfter(time.Second)
	default:
		j.send(e, Write{Action: Expire})
	}
	return false
}

// ReleasedWeight is what an address has until its mark expires. The next pod may inherit it, so it is never 0,
// which would hide that pod from most callers.
func ReleasedWeight(status *v1alpha1.SupervisedInstanceStatus, e v1alpha1.SupervisedEntry, left bool) float64 {
	if theirs := cmp.Or(e.EditedWeight, e.OwnWeight); theirs != nil && !left {
		return *theirs
	}
	return cmp.Or(status.FirstWeight, 1)
}

func (j *judge) marking(e Entry, action Action) Write {
	spec := &j.Object.Spec
	intended, adopted := spec.Weight, j.Status.Adopted && e.OwnWeight != nil
	switch {
	case adopted && spec.Weight == j.Status.FirstWeight:
		intended = *e.OwnWeight
	case !adopted && action == Show:
		var step time.Duration
		if intended, step = WarmUp(spec, j.Status.WarmUp, j.now); step > 0 {
			j.wait(j.now.Add(step))
		}
	}
	return Write{Action: action, Intended: intended, Weight: *cmp.Or(e.EditedWeight, &intended), Theirs: e.Offline && e.Left.IsZero()}
}

// WarmUp returns the weight that a pod has reached, and the wait until its next step, or zero after the last.
func WarmUp(spec *v1alpha1.SupervisedInstanceSpec, start v1alpha1.WarmUpStatus, now time.Time) (weight float64, wait time.Duration) {
	var elapsed time.Duration
	if start.Since != nil {
		elapsed = now.Sub(start.Since.Time)
	}
	return lifecycle.WarmUp(spec.Weight, spec.WarmUpPeriod(), elapsed)
}

func (j *judge) send(e Entry, write Write) {
	j.Steps = append(j.Steps, Step{AddressOf(e.SupervisedEntry), write})
}

// spread reports whether the catalog is new enough to show a write.
func (j *judge) spread(write Write) bool { return !j.Read.Before(write.At.Add(MarkSpread)) }

// wait reports whether a moment is still to come, and if so asks to decide again then.
func (j *judge) wait(until time.Time) bool {
	left := until.Sub(j.now)
	if left > 0 {
		j.RetryAfter = min(cmp.Or(j.RetryAfter, left), left)
	}
	return left > 0
}

func (j *judge) lookAfter(wait time.Duration) { j.LookAfter = min(cmp.Or(j.LookAfter, wait), wait) }

// differing returns a weight, or nil if it is the expected one. Nacos raises any below 0.01, but 0, to that.
func differing(weight, expected float64) *float64 {
	if math.Abs(weight-expected) <= 0.01 && (weight > 0) == (expected > 0) {
		return nil
	}
	return &weight
}
