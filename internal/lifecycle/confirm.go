package lifecycle

import (
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
)

const (
	// usualListLag is how long the status waits for a list, so that one write is usually enough.
	usualListLag = 2 * time.Second
	// listPatience is when the acknowledgement has to do, if Nacos will not list.
	listPatience = 5 * time.Second
	// RestPeriod outlasts Nacos's memory of an address: 60 s, and up to 5 s more until its cleaner runs.
	RestPeriod = 80 * time.Second
)

// AddressResting is why an address stays out of Nacos for the [RestPeriod].
var AddressResting = Because(v1alpha1.ReasonAddressResting,
	"Nacos keeps this address offline, or at another weight, as it was set for an earlier pod. "+
		"The address stays deregistered for %s, so that Nacos forgets that, and is then registered again.", RestPeriod)

// confirm lets a pod's first lease count for its gate once callers can use the entry. An acknowledgement
// does not prove that, since Nacos applies what was set for an address to whoever registers it next.
func (d *Decision) confirm(f Facts, now time.Time) {
	if d.Standing == Resting && d.Stage < Unleased && !d.wait(d.FailedAt.Add(RestPeriod), now) {
		d.Standing = Normal
	}
	if d.Stage == Leased && d.Pod.Leased && f.Returning && f.Held.Sight == Unseen {
		// The status of a later lease waits for the list too, so that it is written once.
		patience := listPatience
		if f.GateClosed {
			patience = usualListLag
		}
		d.Settling = d.wait(f.Held.ListFrom.Add(patience), now)
		d.AwaitList = d.Settling
	}
	if d.Stage != Leased || d.Pod.Leased || d.Standing == Resting || f.Held.Drift == Foreign {
		return
	}
	switch held := f.Held; {
	case !f.GateClosed, held.Sight == Unlistable && !d.wait(held.UnlistableSince.Add(listPatience), now):
		d.Pod.Leased = true
	case held.Sight == Callable:
		d.Pod.Leased = f.MaxHeadStart == 0 || !d.wait(held.LeasedAt.Add(min(held.LeasedAt.Sub(f.Created), f.MaxHeadStart)), now)
	case held.Sight == Hidden:
		d.Standing, d.FailedAt = Resting, now
	default:
		d.AwaitList, d.Settling = true, d.wait(held.ListFrom.Add(usualListLag), now)
	}
}

// HeadStartLimit is not zero while a policy has pods from before it that register themselves. Such a pod has no
// drain, and stops as soon as its successor is Ready. An app lists itself while it starts, so callers' caches
// would by then have had the successor for a while. We list it later, and so must hold its gate for as long
// as it took to start, or that first rollout would lose more requests than one without us.
func HeadStartLimit(policy *v1alpha1.RegistrationPolicy) time.Duration {
	choice, status := policy.Spec.SelfRegistration, &policy.Status
	moving := (choice == v1alpha1.SelfRegistrationReplace && status.SelfRegistered > 0) || (choice == v1alpha1.SelfRegistrationSupervise && status.WithoutGate > 0)
	if !moving || policy.Spec.Drain == nil {
		return 0
	}
	return policy.Spec.Drain.Duration
}
