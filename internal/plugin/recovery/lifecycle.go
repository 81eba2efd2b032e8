package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// concurrency is the most patches in flight.
const concurrency = 16

// start raises every lifecycle. One namespace that refuses does not stop the others.
func start(ctx context.Context, session *cli.Session, report *Report, progress *progress) error {
	c, err := session.Client()
	if err != nil {
		return err
	}
	var (
		mu      sync.Mutex
		done    int
		refusal error
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, item := range report.Registrations {
		group.Go(func() error {
			err := raise(ctx, c, item.object)
			mu.Lock()
			defer mu.Unlock()
			var status apierrors.APIStatus
			switch {
			case err == nil:
				item.Outcome, item.Reason, item.Message = Started, "", ""
			case apierrors.IsNotFound(err):
				item.Outcome, item.Reason, item.Message = Gone, "", ""
			case errors.As(err, &status), errors.Is(err, errExhausted):
				item.Outcome, item.Reason, item.Message = Refused, string(apierrors.ReasonForError(err)), err.Error()
				refusal = cmp.Or(refusal, err)
			default:
				return err
			}
			done++
			progress.show(done, "started", "")
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if report.count(Refused) == len(report.Registrations) {
		return refusal
	}
	return nil
}

var errExhausted = errors.New("spec.lifecycle is at its maximum: lower it, and recover again")

// failure returns what a new lifecycle would cure: the end of the lease, or a refused edit.
func failure(r *v1alpha1.InstanceRegistration) lifecycle.Cause {
	if state := lifecycle.Restore(r); r.DeletionTimestamp == nil {
		return state.Fault
	}
	return lifecycle.Cause{}
}

// raise starts a new lifecycle, unless one has begun meanwhile. The patch is conditional, so that two
// people who recover a fleet at once start one lifecycle between them.
func raise(ctx context.Context, c client.Client, r *v1alpha1.InstanceRegistration) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if !failure(r).Present() || r.Spec.Lifecycle > r.Status.ObservedLifecycle {
			return nil
		}
		// The spec may have been lowered while no controller looked, so the status holds the number to beat.
		if r.Status.ObservedLifecycle == math.MaxInt64 {
			return errExhausted
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"lifecycle":%d}}`, r.ResourceVersion, r.Status.ObservedLifecycle+1)
		err := c.Patch(ctx, r, client.RawPatch(types.MergePatchType, patch))
		if apierrors.IsConflict(err) {
			return cmp.Or(c.Get(ctx, client.ObjectKeyFromObject(r), r), err)
		}
		return err
	})
}

// follow reads the started registrations once, and reports whether all have come to rest.
func follow(ctx context.Context, session *cli.Session, namespace string, report *Report, progress *progress) (bool, error) {
	open := map[types.UID]*Item{}
	for _, item := range report.Registrations {
		if item.Outcome != Refused && item.Outcome != Gone {
			open[item.object.UID] = item
		}
	}
	current, err := session.Registrations(ctx, namespace, func(r *v1alpha1.InstanceRegistration) bool {
		return open[r.UID] != nil && r.DeletionTimestamp == nil
	})
	if err != nil {
		return false, err
	}
	atRest, obstacle := true, ""
	for _, r := range current {
		if item := open[r.UID]; !item.observe(r) {
			atRest, obstacle = false, cmp.Or(obstacle, item.Reason)
		}
		delete(open, r.UID)
	}
	for _, item := range open {
		item.Outcome, item.Reason, item.Message = Gone, "", ""
	}
	if !atRest {
		progress.show(report.count(Registered), "registered", obstacle)
	}
	return atRest, nil
}

// observe notes where a registration stands, and reports whether more waiting would be of no use.
func (i *Item) observe(r *v1alpha1.InstanceRegistration) (atRest bool) {
	if r.Status.ObservedGeneration < i.object.Generation {
		return false
	}
	ready := cli.Ready(r)
	i.Outcome, i.Reason, i.Message = Outcome(r.Status.Phase), ready.Reason, ready.Message
	if edit := cli.Condition(r.Status.Conditions, v1alpha1.ConditionUpToDate); edit.Reason != "" {
		i.Outcome, i.Reason, i.Message = Outdated, edit.Reason, edit.Message
	}
	switch i.Reason {
	case v1alpha1.ReasonEditWaiting, v1alpha1.ReasonRegistering, v1alpha1.ReasonServerUnreachable, v1alpha1.ReasonLoginFailed:
		return false // A Nacos that has just come back is noticed within seconds.
	default:
		return true
	}
}

// progress prints a line now and then, and none for a run that is over in a moment.
type progress struct {
	out   *cli.Terminal
	total int
	next  time.Time
	line  string
}

func (p *progress) show(done int, what, obstacle string) {
	line := fmt.Sprintf("%d of %d %s", done, p.total, what)
	if obstacle != "" {
		line += "; waiting: " + obstacle
	}
	if line != p.line && time.Now().After(p.next) {
		p.next, p.line = time.Now().Add(3*time.Second), line
		p.out.Linef("%s...", line)
	}
}
