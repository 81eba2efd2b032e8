package lease

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Wish is what Kubernetes wants of one registration.
type Wish struct {
	UID                   types.UID
	Generation, Lifecycle int64
	// Service is where the registration lists. Its server's URL is empty while the NacosServer is unusable.
	Service server.Service
	// Pod and Revision are those of the pod, if there is one that the registration may speak for.
	Pod      types.UID
	Revision string
	// Entry is what would be listed. It is known as soon as the pod has an address, before it serves.
	Entry *Entry

	// Unlist is why the entry must not be in Nacos. It is always present when Entry is nil.
	Unlist kube.Cause
	// Hold is why no registration may be sent. It ends no lease.
	Hold kube.Cause

	// Prepared is true once all that a withdrawal would need is stored.
	Prepared bool
	// LatchStored is true once status says Terminated and the gate has closed.
	LatchStored bool
	// KeepServing is true when a failure of Nacos must leave the entry and the gate as they are.
	KeepServing bool
	// AutoRecover is true when a new lifecycle starts by itself.
	AutoRecover bool
	// Deleted is true when the registration is being deleted, or is gone.
	Deleted bool
}

// State is where one registration stands.
type State struct {
	UID                               types.UID
	Generation, Lifecycle, Recoveries int64
	Phase                             v1alpha1.Phase
	// Cause is why the phase is not Registered.
	Cause kube.Cause
	Pod   v1alpha1.BoundPod
	// Entry is what Nacos holds, or would be sent.
	Entry *Entry
	Kept  bool
	// Edit is why a live lease lacks an edit.
	Edit kube.Cause
	// Listed is what reading the entry back has found.
	Listed kube.Cause

	// Settling is true while a request is about to decide the phase. Storing the state then would cost
	// a write, and could close a gate for a moment.
	Settling bool
	// Released is true once a deleted registration has nothing left to send.
	Released bool
}

// record is the keeper's memory of one registration.
type record struct {
	key  types.NamespacedName
	wish Wish

	pod                   v1alpha1.BoundPod
	lifecycle, recoveries int64

	// held is the entry whose address this record holds. sent is whether Nacos may have it.
	held *Entry
	sent bool
	// lease is the live lease on held, since leasedAt.
	lease    *nacos.Lease
	leasedAt time.Time
	// client is the one that last wrote held. It speaks the API that worked, whatever spec.api says now.
	client *nacos.Client
	// resumeBy is set while an inherited lease waits for the first login, and says for how long it may.
	resumeBy time.Time
	// renew asks for one registration over the live lease, though no value has changed.
	renew bool
	// refusal is why the edit of refusedGeneration failed. While it is present, Nacos's values are unknown.
	refusal           kube.Cause
	refusedGeneration int64

	// latch is why the lease ended. While it is present no registration is sent.
	latch     kube.Cause
	latchedAt time.Time
	// failures counts losses in a row, for the backoff of automatic recovery.
	failures   int
	recovering bool

	// waiting is the last obstacle that decide met, and settling whether it was about to pass.
	waiting  kube.Cause
	settling bool
	// since is when the present wish to be listed, or to leave, arose.
	since time.Time

	listed, suspected kube.Cause

	queue *queue
	timer *time.Timer
	// busy is true while a request is in flight, and forgotten once the keeper has let the record go.
	busy, forgotten bool
}

func (r *record) wanted() bool { return !r.wish.Unlist.Present() }

// kept is false for an entry at an address that the pod has left: KeepServing excuses Nacos, not the pod.
func (r *record) kept() bool {
	return r.lease == nil && r.wish.KeepServing && r.wanted() && r.pod.Leased && r.pod.UID == r.wish.Pod &&
		(r.held == nil || r.held.sameEndpoint(r.wish.Entry))
}

func (r *record) resuming() bool { return !r.resumeBy.IsZero() }

func (r *record) phase() v1alpha1.Phase {
	switch {
	case r.latch.Present():
		return v1alpha1.PhaseTerminated
	case r.lease != nil || r.resuming():
		return v1alpha1.PhaseRegistered
	default:
		return v1alpha1.PhaseWaiting
	}
}

func (r *record) state() State {
	state := State{
		UID: r.wish.UID, Generation: r.wish.Generation, Lifecycle: r.lifecycle, Recoveries: r.recoveries,
		Phase: r.phase(), Pod: r.pod, Entry: r.held, Kept: r.kept(),
		// A latch is stored at once, whatever else is under way.
		Settling: !r.latch.Present() && (r.busy || r.settling),
		Released: r.wish.Deleted && r.held == nil && !r.busy,
	}
	if state.Entry == nil && r.wish.Service.Server.URL != "" {
		state.Entry = r.wish.Entry
	}
	switch state.Phase {
	case v1alpha1.PhaseTerminated:
		state.Cause = r.latch
	case v1alpha1.PhaseWaiting:
		state.Cause = r.waiting
	case v1alpha1.PhaseRegistered:
		state.Edit, state.Listed = r.waiting, r.listed
	}
	return state
}
