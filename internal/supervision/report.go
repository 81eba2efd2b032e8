package supervision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

const (
	// confirmInterval is the least time between two reads of a catalog for which a gate waits.
	confirmInterval = 250 * time.Millisecond
	// usualLag is how long the status waits for the catalog, so that one write is usually enough.
	usualLag = 2 * time.Second
	// startingPeriod is how long a new pod is watched closely for entries that no earlier pod had.
	startingPeriod = 5 * time.Minute
)

var (
	shown      = lifecycle.Because(v1alpha1.ReasonShown, "The pod is serving, and its instances are not hidden.")
	showing    = lifecycle.Because(v1alpha1.ReasonShowing, "The pod is serving, but Nacos does not show its instances yet.")
	headStart  = lifecycle.Because(v1alpha1.ReasonShowing, "The pod is shown. Its gate waits until callers know it, because the pods that it replaces have no drain.")
	listed     = lifecycle.Because(v1alpha1.ReasonListed, "Nacos shows every instance as expected.")
	supervised = lifecycle.Because(v1alpha1.ReasonSupervised, "Every instance that the pod registers is supervised.")
)

// report sets the phase and the conditions.
func (j *judge) report() {
	var noAddress, stuck lifecycle.Cause
	if j.Pod != nil {
		_, noAddress = Application(&j.Object.Spec, j.Pod)
	}
	if len(j.Steps) > 0 {
		stuck = cmp.Or(j.Hold, j.Failure)
	}
	problem := cmp.Or(j.Denial, stuck, j.Refusal, j.LeftOut)
	j.set(v1alpha1.ConditionSupervised, !problem.Present(), cmp.Or(problem, supervised))

	switch {
	case len(j.held) == 0 && j.Refusal.Present():
		j.enter(v1alpha1.VisibilityUnsupervised, j.Refusal)
	case len(j.held) == 0 && j.Status.Phase == v1alpha1.VisibilityUnsupervised && len(j.New) == 0 && !j.Denial.Present():
		j.set(v1alpha1.ConditionSupervised, false, j.stored(v1alpha1.ConditionReady)) // An outage does not undo the refusal.
	case len(j.held) == 0:
		j.enter(v1alpha1.VisibilityWaiting, cmp.Or(j.Denial, noAddress, j.unfit, j.Hold, j.Unread, showing))
	case j.unfit.Present():
		j.reportUnfit()
	default:
		j.reportServing(stuck)
	}
	if j.Status.ShownAt == nil && j.now.Before(j.Object.CreationTimestamp.Add(startingPeriod)) {
		j.lookAfter(time.Second)
	}
}

// reportUnfit says Hidden only once that is so. The gate then closes, and would not open again while Nacos is down.
func (j *judge) reportUnfit() {
	phase := j.Status.Phase
	if !slices.ContainsFunc(j.held, func(e Entry) bool { return !e.Offline && e.Last.Action != Hide }) {
		phase = v1alpha1.VisibilityHidden
	}
	j.enter(phase, j.unfit)
}

func (j *judge) reportServing(stuck lifecycle.Cause) {
	since := j.Object.CreationTimestamp.Time
	for _, e := range j.held {
		if e.Last.At.After(since) {
			since = e.Last.At
		}
	}
	obstacle := j.obstacle()
	if first := j.Status.ShownAt == nil && j.Pod.Gated && !j.Pod.GateOpen; first && !obstacle.Present() &&
		j.wait(since.Add(min(since.Sub(j.Object.CreationTimestamp.Time), j.MaxHeadStart))) {
		j.enter(v1alpha1.VisibilityWaiting, headStart)
		return
	}
	switch {
	case j.Status.Phase == v1alpha1.VisibilityShown, !obstacle.Present():
		now := new(metav1.NewTime(j.now).Rfc3339Copy())
		j.Status.ShownAt, j.Status.WarmUp.Since = cmp.Or(j.Status.ShownAt, now), cmp.Or(j.Status.WarmUp.Since, now)
		j.enter(v1alpha1.VisibilityShown, shown)
		return
	case !j.wait(since.Add(usualLag)):
		j.enter(v1alpha1.VisibilityWaiting, cmp.Or(stuck, j.Unread, obstacle))
	}
	// An entry that has not appeared for a while is in no hurry to.
	j.lookAfter(max(confirmInterval, j.now.Sub(since)/5))
}

// obstacle is why the gate cannot open yet. An operator's decision holds back only its first opening.
func (j *judge) obstacle() lifecycle.Cause {
	first := j.Status.ShownAt == nil
	switch missing, decided := j.missing(), j.decided(); {
	case j.Read.IsZero():
		return showing
	case missing.Present():
		return missing
	case first && decided.Present() && decided.Reason != v1alpha1.ReasonEdited:
		return decided
	case len(j.Steps) > 0, slices.ContainsFunc(j.held, func(e Entry) bool {
		return e.Seen != nil && !e.Offline && (e.Seen.Offline || j.Read.Before(e.Last.At))
	}):
		return showing
	}
	return lifecycle.Cause{}
}

// missing says what was looked for, unless the application's entry is there.
func (j *judge) missing() lifecycle.Cause {
	application, _ := Application(&j.Object.Spec, j.Pod)
	var others []string
	for _, e := range j.held {
		if e.Registered && e.EntryName == application.EntryName {
			return lifecycle.Cause{}
		} else if e.Registered && len(others) < 3 {
			others = append(others, describe(e.EntryName))
		}
	}
	found := "Nothing else is registered at that IP in that namespace."
	if len(others) > 0 {
		found = fmt.Sprintf("At that IP there is %v.", others)
	}
	return lifecycle.Because(v1alpha1.ReasonEntryNotFound,
		"The app has not registered %s at %s in the Nacos namespace %s. %s Check the app's log, or correct spec.template.nacos and endpoint.port in its policy.",
		describe(application.EntryName), application.IP, j.Object.Spec.Nacos.Namespace, found)
}

// decided reports the worst that others have done to an entry.
func (j *judge) decided() (cause lifecycle.Cause) {
	for _, e := range j.held {
		switch {
		case !e.Registered:
		case e.Offline:
			return lifecycle.Because(v1alpha1.ReasonOffline,
				"An operator, or the app itself, has taken %s offline. It stays offline until it is put online in the Nacos console.", describe(e.EntryName))
		case e.Seen != nil && !e.Seen.Healthy:
			return lifecycle.Because(v1alpha1.ReasonUnhealthy, "Nacos says that %s is unhealthy. Check the app's connection to Nacos.", describe(e.EntryName))
		case e.EditedWeight != nil:
			cause = lifecycle.Because(v1alpha1.ReasonEdited,
				"The weight of %s is %g, which an operator or the app itself has set. It keeps that weight until it is set back in the Nacos console.",
				describe(e.EntryName), *e.EditedWeight)
		}
	}
	return cause
}

func describe(name v1alpha1.EntryName) string {
	return fmt.Sprintf("service %.200q (group %.64q, cluster %.64q, port %d)", name.Service, name.Group, name.Cluster, name.Port)
}

func (j *judge) enter(phase v1alpha1.Visibility, why lifecycle.Cause) {
	j.Status.Phase = phase
	j.set(v1alpha1.ConditionReady, why == shown, why)
	switch {
	case why != shown:
		j.set(v1alpha1.ConditionListed, false, cmp.Or(j.decided(), lifecycle.Because(v1alpha1.ReasonNotRegistered, "The Ready condition says why.")))
	case !j.Read.IsZero():
		problem := cmp.Or(j.missing(), j.decided())
		j.set(v1alpha1.ConditionListed, !problem.Present(), cmp.Or(problem, listed))
	}
}

func (j *judge) set(conditionType string, ok bool, why lifecycle.Cause) {
	condition := why.Condition(conditionType, metav1.ConditionFalse, j.Object.Generation)
	if condition.LastTransitionTime = metav1.NewTime(j.now).Rfc3339Copy(); ok {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&j.Status.Conditions, condition)
}

func (j *judge) stored(conditionType string) lifecycle.Cause {
	condition := cmp.Or(meta.FindStatusCondition(j.Object.Status.Conditions, conditionType), &metav1.Condition{})
	return lifecycle.Cause{Reason: condition.Reason, Message: condition.Message}
}
