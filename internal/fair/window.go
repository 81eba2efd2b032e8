package fair

import "time"

const (
	// leastWindow is where a window starts, and the least that it shrinks to.
	leastWindow = 4
	// jitter is a delay that says nothing about the server.
	jitter = 10 * time.Millisecond
	// windowMemory is the pause after which the server may have become another.
	windowMemory = 5 * time.Second
)

// window finds how many requests a server can work on at once. More would only wait there, and make
// heartbeats wait with them. It grows by one for each round of quick replies, and shrinks by a quarter
// for each round with a slow one.
type window struct {
	size    float64
	fastest time.Duration
	// heard is when the last reply came, and shrunk when the size last fell.
	heard, shrunk time.Time
}

func (w *window) forgetIfStale() {
	if time.Since(w.heard) > windowMemory {
		*w = window{size: leastWindow}
	}
}

func (w *window) places() int {
	w.forgetIfStale()
	return int(w.size)
}

func (w *window) adapt(began time.Time, accepted bool, limit int) {
	w.forgetIfStale()
	w.heard = time.Now()
	took := w.heard.Sub(began)
	// A refusal is often quicker than any real work.
	if accepted && (w.fastest == 0 || took < w.fastest) {
		w.fastest = took
	}
	slow := took > 2*w.fastest+jitter
	switch {
	case slow && began.After(w.shrunk): // The requests that were sent before that are slow for the same reason.
		w.size, w.shrunk = max(w.size*3/4, leastWindow), w.heard
	case !slow && accepted && w.size < float64(limit):
		w.size += 1 / w.size
	}
}
