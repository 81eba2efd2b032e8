package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// beatInterval is the default heartbeatInterval.
const beatInterval = 5 * time.Second

// arrival is a request for one instance, at the moment it reached Nacos.
type arrival struct {
	at time.Time
	op nacos.Operation
	ip string
}

// instance is when the latest requests for one address arrived.
type instance struct {
	registered, deregistered, heard, marked time.Time
	marks                                   int
}

func (i instance) listed() bool { return i.registered.After(i.deregistered) }

// tally counts requests.
type tally struct {
	beats, floorBeats, registrations int
	// repeats are registrations of an instance that was never deregistered, so its lease had died.
	repeats int
}

// wire is what reached Nacos.
type wire struct {
	mu        sync.Mutex
	tally     tally
	instances map[string]instance
	// perSecond counts each operation by the second of the clock.
	perSecond map[nacos.Operation]map[int64]int
	silence   time.Duration
	// answers counts the replies to registrations, of which the last came at answered.
	answers  int
	answered time.Time
}

func newWire() *wire {
	w := &wire{}
	w.reset()
	return w
}

func (w *wire) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally, w.silence, w.answers, w.instances = tally{}, 0, 0, map[string]instance{}
	w.perSecond = map[nacos.Operation]map[int64]int{nacos.OpRegister: {}, nacos.OpHeartbeat: {}, nacos.OpDeregister: {}, nacos.OpMark: {}}
}

func (w *wire) record(a arrival) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.ip == floorIP {
		w.tally.floorBeats++
		return
	}
	i := w.instances[a.ip]
	if i.listed() {
		w.silence = max(w.silence, a.at.Sub(i.heard))
	}
	switch a.op {
	case nacos.OpHeartbeat:
		w.tally.beats++
	case nacos.OpDeregister:
		i.deregistered = a.at
	case nacos.OpRegister:
		if w.tally.registrations++; i.listed() {
			w.tally.repeats++
		}
		i.registered = a.at
	case nacos.OpMark:
		i.marked, i.marks = a.at, i.marks+1
	default:
		return
	}
	i.heard = a.at
	w.instances[a.ip] = i
	w.perSecond[a.op][a.at.Unix()]++
}

func (w *wire) answer(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers, w.answered = w.answers+1, at
}

// awaitAnswers returns when Nacos had answered every registration so far. A racer that sends them all at once
// only moves its queue into Nacos.
func (w *wire) awaitAnswers(ctx context.Context) (at time.Time, err error) {
	err = testenv.Await(ctx, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if at = w.answered; w.answers < w.tally.registrations {
			return fmt.Errorf("only %d of %d registrations were answered", w.answers, w.tally.registrations)
		}
		return nil
	})
	return at, err
}

func (w *wire) counts() tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tally
}

func (w *wire) instance(pod *rig.Pod) instance {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.instances[pod.IP]
}

// await returns when the pod's registration, or deregistration, that followed a moment arrived.
func (w *wire) await(ctx context.Context, pod *rig.Pod, op nacos.Operation, after time.Time) (at time.Time, err error) {
	err = testenv.Await(ctx, func() error {
		if at = w.instance(pod).registered; op == nacos.OpDeregister {
			at = w.instance(pod).deregistered
		}
		if at.Before(after) {
			return fmt.Errorf("no request to %s pod %s reached Nacos", op, pod.Name)
		}
		return nil
	})
	return at, err
}

// awaitAll is await for many pods. It returns the first arrival and the last.
func (w *wire) awaitAll(ctx context.Context, pods []*rig.Pod, op nacos.Operation, after time.Time) (first, last time.Time, err error) {
	arrivals := make([]time.Time, len(pods))
	for i, pod := range pods {
		if arrivals[i], err = w.await(ctx, pod, op, after); err != nil {
			return first, last, err
		}
	}
	return slices.MinFunc(arrivals, time.Time.Compare), slices.MaxFunc(arrivals, time.Time.Compare), nil
}

// busiestSecond returns the most requests of a kind in any second since a moment.
func (w *wire) busiestSecond(op nacos.Operation, since time.Time) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	most := 0
	for second, count := range w.perSecond[op] {
		if second >= since.Unix() {
			most = max(most, count)
		}
	}
	return float64(most)
}

// longestSilence returns the longest that a listed instance went without a request since the last call,
// counting those that are still waiting for one.
func (w *wire) longestSilence(now time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	longest := w.silence
	for _, i := range w.instances {
		if i.listed() {
			longest = max(longest, now.Sub(i.heard))
		}
	}
	w.silence = 0
	return longest
}
