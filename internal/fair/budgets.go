package fair

import "sync"

// Budgets has a [Budget] for each name, for as long as a key holds or awaits a place in it.
type Budgets[K comparable] struct {
	// Places and Wake are those of each budget.
	Places int
	Wake   func(K)

	mu     sync.Mutex
	byName map[string]*named[K]
	byKey  map[K]*named[K]
}

type named[K comparable] struct {
	Budget[K]
	name string
	keys int
}

// Take is [Budget.Take]. A key stays with the budget that it first named, until it is dropped.
func (b *Budgets[K]) Take(key K, name string, line Line) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byKey == nil {
		b.byName, b.byKey = map[string]*named[K]{}, map[K]*named[K]{}
	}
	if b.byKey[key] == nil {
		if b.byName[name] == nil {
			b.byName[name] = &named[K]{Budget: Budget[K]{Places: b.Places, Wake: b.Wake}, name: name}
		}
		b.byKey[key] = b.byName[name]
		b.byKey[key].keys++
	}
	return b.byKey[key].Take(key, line)
}

// Drop is [Budget.Drop].
func (b *Budgets[K]) Drop(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	budget := b.byKey[key]
	if budget == nil {
		return
	}
	budget.Drop(key)
	delete(b.byKey, key)
	if budget.keys--; budget.keys == 0 {
		delete(b.byName, budget.name)
	}
}
