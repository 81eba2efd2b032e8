package lease

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Limits bound the load on each server. Heartbeats are outside them.
type Limits struct {
	// Concurrency is the most registrations in flight. Deregistrations get four times as many.
	Concurrency int
	// RegistrationsPerSecond is the most registrations started in a second.
	RegistrationsPerSecond int
}

// lane is one server's work, so that a server that hangs delays no other.
type lane struct {
	// Withdrawals have their own queue, and so overtake any backlog of registrations.
	registrations, withdrawals *queue
	// waiters wait for the server's next probe.
	waiters waiters
}

func (k *Keeper) lane(id server.ID) *lane {
	if k.lanes[id] == nil {
		k.lanes[id] = &lane{
			registrations: &queue{
				start: k.register, concurrency: k.Limits.Concurrency,
				pace: rate.NewLimiter(rate.Limit(k.Limits.RegistrationsPerSecond), max(1, k.Limits.RegistrationsPerSecond/10)),
			},
			withdrawals: &queue{start: k.withdraw, concurrency: 4 * k.Limits.Concurrency, pace: rate.NewLimiter(rate.Inf, 0)},
		}
	}
	return k.lanes[id]
}

// queue serves one whole service at a time, because consumers cache a partial list for half a minute.
type queue struct {
	// start is called with the lock held, and returns the request to run without it.
	start                func(*record) func()
	concurrency, running int
	pace                 *rate.Limiter
	paceTimer            *time.Timer

	order   []nacos.Service
	waiting map[nacos.Service][]*record
}

func (q *queue) push(r *record) {
	service := r.wish.Service.Service
	if q.waiting == nil {
		q.waiting = map[nacos.Service][]*record{}
	}
	if len(q.waiting[service]) == 0 {
		q.order = append(q.order, service)
	}
	q.waiting[service] = append(q.waiting[service], r)
}

// peek returns the next record, dropping those whose plans have changed since they were pushed.
func (q *queue) peek() *record {
	for len(q.order) > 0 {
		if r := q.waiting[q.order[0]][0]; r.queue == q {
			return r
		}
		q.pop()
	}
	return nil
}

func (q *queue) pop() {
	service := q.order[0]
	q.waiting[service][0] = nil
	if q.waiting[service] = q.waiting[service][1:]; len(q.waiting[service]) == 0 {
		delete(q.waiting, service)
		q.order = q.order[1:]
	}
}

// pump starts as many of the queue's requests as the limits and the lock allow.
func (k *Keeper) pump(q *queue) {
	for q.running < q.concurrency && k.mayWrite() {
		r := q.peek()
		if r == nil {
			return
		}
		// The server may have begun to fail since the record was queued.
		if k.decide(r) != q {
			k.advance(r)
			continue
		}
		// Deciding can wake other records, and their pumps may have taken this one or the last place.
		if q.peek() != r || q.running >= q.concurrency {
			continue
		}
		if !q.pace.Allow() {
			k.pumpWhenPaced(q)
			return
		}
		q.pop()
		q.running++
		r.queue, r.busy = nil, true
		request := q.start(r)
		k.inFlight.Go(func() {
			request()
			k.mu.Lock()
			defer k.mu.Unlock()
			q.running--
			r.busy = false
			k.advance(r)
			k.pump(q)
		})
	}
}

func (k *Keeper) pumpWhenPaced(q *queue) {
	if q.paceTimer != nil {
		return
	}
	q.paceTimer = time.AfterFunc(time.Duration(float64(time.Second)/float64(q.pace.Limit())), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		q.paceTimer = nil
		k.pump(q)
	})
}

// waiters are records to advance when something happens. Advancing one needlessly does no harm.
type waiters map[*record]struct{}

func (w *waiters) add(r *record) {
	if *w == nil {
		*w = waiters{}
	}
	(*w)[r] = struct{}{}
}

func (k *Keeper) wake(w *waiters) {
	woken := slices.SortedFunc(maps.Keys(*w), func(a, b *record) int {
		return cmp.Or(cmp.Compare(a.wish.Service.Name, b.wish.Service.Name), a.since.Compare(b.since))
	})
	*w = nil
	for _, r := range woken {
		k.advance(r)
	}
}
