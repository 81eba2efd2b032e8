package watch

import "sync"

// queue holds the batches that one watcher has yet to be sent. Unlike a channel of the same
// capacity, it takes no memory while it is empty.
type queue struct {
	// filled is signalled after a push.
	filled chan struct{}

	mu      sync.Mutex
	batches []*batch
}

func newQueue() *queue { return &queue{filled: make(chan struct{}, 1)} }

// push never waits. It returns false when the queue holds limit batches already.
func (q *queue) push(b *batch, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) >= limit {
		return false
	}
	q.batches = append(q.batches, b)
	select {
	case q.filled <- struct{}{}:
	default:
	}
	return true
}

// pop returns the oldest batch, or nil.
func (q *queue) pop() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		q.batches = nil
		return nil
	}
	b := q.batches[0]
	q.batches[0], q.batches = nil, q.batches[1:]
	return b
}
