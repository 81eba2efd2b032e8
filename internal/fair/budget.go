// Package fair shares a limited number of places among tenants, so that one tenant's backlog delays no other.
// A work queue cannot do that: it has priorities, but serves equals in the order of their arrival.
package fair

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Line says where a key waits.
type Line struct {
	// Tenant is who waits. Tenants take turns.
	Tenant string
	// Batch names work that is served together, and before the tenant's later batches.
	Batch string
	// Last waits until nobody else does. All such keys together hold at most one share.
	Last bool
}

// sharingPeriod outlasts the pauses between the steps of a pod's start.
const sharingPeriod = 3 * time.Second

// Budget hands out places. It never blocks: a key that must wait is woken when its place is ready.
type Budget[K comparable] struct {
	// Places is how many keys can hold a place at once.
	Places int
	// Adaptive makes Places a limit, below which [Budget.Adapt] finds the number.
	Adaptive bool
	// Share, if set, is the most places that a tenant holds while another has asked for one lately. Taking turns
	// is not enough where the places all slow each other down, as requests to a busy API server do.
	Share int
	// Turn is how many places a tenant gets in a row, for one batch. Zero means one.
	Turn int
	// Mingle lets a tenant's batches take turns, so that none waits for the end of an earlier one.
	Mingle bool
	// Pace, if set, limits how often a place is given.
	Pace *rate.Limiter
	// Wake is called, with the budget's lock held, when a key that waited has been given a place.
	Wake func(K)

	mu               sync.Mutex
	holders, waiting map[K]Line
	window           window
	// first and last hold tenants, each with its batches of keys. Keys that have left are skipped later.
	first, last rota[rota[[]K]]
	streak      int
	paced       *time.Timer
	// asker is the tenant that asked last, and shared is when that last changed from one to another.
	asker  string
	shared time.Time
}

// Take reports whether the key has a place, and otherwise puts it in line. Either way, it must be dropped
// in the end, even if it no longer needs the place when it is woken.
func (b *Budget[K]) Take(key K, line Line) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.holders == nil {
		b.holders, b.waiting = map[K]Line{}, map[K]Line{}
	}
	if _, holds := b.holders[key]; holds {
		return true
	}
	if b.asker != "" && b.asker != line.Tenant {
		b.shared = time.Now()
	}
	b.asker = line.Tenant
	// If there is room, all who wait have their share already.
	if _, waits := b.waiting[key]; !waits && !b.hasShare(line.Tenant) && (!line.Last || b.lastMayGo()) && (len(b.waiting) == 0 || b.Share > 0) && b.hasRoom() {
		b.holders[key] = line
		return true
	}
	if was, waits := b.waiting[key]; !waits || was != line {
		b.waiting[key] = line
		tenants := &b.first
		if line.Last {
			tenants = &b.last
		}
		keys := tenants.join(line.Tenant).join(line.Batch)
		if *keys = append(*keys, key); waits {
			b.hand() // There may be room in its new line.
		}
	}
	return false
}

// Drop gives back the key's place, or takes it out of line. It does nothing for any other key.
func (b *Budget[K]) Drop(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.holders, key)
	delete(b.waiting, key)
	b.hand()
}

// Adapt notes the end of a request that was sent from one of the places.
func (b *Budget[K]) Adapt(began time.Time, accepted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window.adapt(began, accepted, b.Places)
}

// Reset forgets every key.
func (b *Budget[K]) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders, b.waiting = nil, nil
	b.hand()
}

func (b *Budget[K]) hand() {
	for len(b.waiting) > 0 && b.hasRoom() {
		key, found := b.next(&b.first)
		if !found && b.lastMayGo() {
			key, found = b.next(&b.last)
		}
		if !found {
			break
		}
		b.holders[key] = b.waiting[key]
		delete(b.waiting, key)
		b.Wake(key)
	}
	if len(b.waiting) == 0 {
		b.first, b.last = rota[rota[[]K]]{}, rota[rota[[]K]]{}
	}
}

// hasRoom uses up a share of the pace. If only the pace is in the way, it arranges another try.
func (b *Budget[K]) hasRoom() bool {
	if len(b.holders) >= b.Places || (b.Adaptive && len(b.holders) >= b.window.places()) || b.paced != nil {
		return false
	}
	if b.Pace == nil || b.Pace.Allow() {
		return true
	}
	b.paced = time.AfterFunc(time.Duration(float64(time.Second)/float64(b.Pace.Limit())), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.paced = nil
		b.hand()
	})
	return false
}

func (b *Budget[K]) hasShare(tenant string) bool {
	return b.Share > 0 && time.Since(b.shared) <= sharingPeriod && b.held(func(line Line) bool { return line.Tenant == tenant }) >= b.Share
}

func (b *Budget[K]) lastMayGo() bool {
	return b.Share == 0 || b.held(func(line Line) bool { return line.Last }) < b.Share
}

func (b *Budget[K]) held(by func(Line) bool) (places int) {
	for _, line := range b.holders {
		if by(line) {
			places++
		}
	}
	return places
}

// next returns the key whose turn it is, unless only tenants that have their share are in line.
func (b *Budget[K]) next(tenants *rota[rota[[]K]]) (key K, found bool) {
	for passed := 0; passed < len(tenants.order); {
		tenant, batches := tenants.front()
		if b.hasShare(tenant) {
			tenants.advance(true)
			b.streak, passed = 0, passed+1
			continue
		}
		passed = 0
		batch, keys := batches.front()
		key = (*keys)[0]
		if *keys = (*keys)[1:]; len(*keys) == 0 || b.Mingle {
			batches.advance(len(*keys) > 0)
		}
		if b.streak++; len(*keys) == 0 || b.streak >= b.Turn {
			tenants.advance(len(batches.order) > 0)
			b.streak = 0
		}
		if line, waits := b.waiting[key]; waits && line == (Line{tenant, batch, tenants == &b.last}) {
			return key, true
		}
	}
	return key, false
}

// rota keeps named groups in order.
type rota[V any] struct {
	order  []string
	groups map[string]*V
}

// join returns a group, which goes to the back if it is new.
func (r *rota[V]) join(name string) *V {
	if r.groups == nil {
		r.groups = map[string]*V{}
	}
	if r.groups[name] == nil {
		r.order, r.groups[name] = append(r.order, name), new(V)
	}
	return r.groups[name]
}

func (r *rota[V]) front() (string, *V) { return r.order[0], r.groups[r.order[0]] }

// advance moves the first group to the back, or removes it.
func (r *rota[V]) advance(keep bool) {
	name := r.order[0]
	if r.order = r.order[1:]; keep {
		r.order = append(r.order, name)
	} else {
		delete(r.groups, name)
	}
}
