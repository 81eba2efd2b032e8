package registrartest

import (
	"io"
	"net/http"
	"sync"
)

// Step is the purpose of a request.
type Step string

// The steps. Other requests, such as logins, are neither counted nor disturbed.
const (
	Other      Step = ""
	Register   Step = "register"
	Heartbeat  Step = "heartbeat"
	Deregister Step = "deregister"
)

// Fault is how a request must fail.
type Fault string

// The faults.
const (
	// None lets the request through.
	None Fault = ""
	// Forbid answers as for bad credentials.
	Forbid Fault = "forbid"
	// Throttle answers as an overloaded registry does.
	Throttle Fault = "throttle"
	// Disconnect breaks the connection without an answer.
	Disconnect Fault = "disconnect"
	// Garble reports success with a body that makes no sense: [Garbage].
	Garble Fault = "garble"
)

// Garbage is the body of a failed request. No error may quote it.
const Garbage = "<html>text-of-the-reply</html>"

// Tap stands between an adapter and its registry. The zero value lets everything through.
type Tap struct {
	mu     sync.Mutex
	counts map[Step]int
	faults map[Step]Fault
	held   chan struct{}
}

// Pass must be called for each request on its way to the registry. It may block. Unless it returns
// [None], the request must go no further, and fail in that way.
func (t *Tap) Pass(step Step) Fault {
	t.mu.Lock()
	if t.counts == nil {
		t.counts = map[Step]int{}
	}
	t.counts[step]++
	fault, held := t.faults[step], t.held
	delete(t.faults, step)
	t.mu.Unlock()
	if held != nil && step == Heartbeat {
		<-held
	}
	return fault
}

// Handler calls Pass for an HTTP registry, which next serves or is a proxy for.
func (t *Tap) Handler(next http.Handler, classify func(*http.Request) Step) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch t.Pass(classify(r)) {
		case None:
			next.ServeHTTP(w, r)
		case Forbid:
			http.Error(w, Garbage, http.StatusForbidden)
		case Throttle:
			http.Error(w, Garbage, http.StatusServiceUnavailable)
		case Garble:
			_, _ = io.WriteString(w, Garbage)
		case Disconnect:
			panic(http.ErrAbortHandler)
		}
	})
}

// Count returns how many requests of a step have reached the tap.
func (t *Tap) Count(step Step) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[step]
}

// FailNext fails one request only, so that an adapter that retries would get through.
func (t *Tap) FailNext(step Step, fault Fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.faults == nil {
		t.faults = map[Step]Fault{}
	}
	t.faults[step] = fault
}

// HoldHeartbeats keeps heartbeats in flight until Heal. It returns the count of those that went before.
func (t *Tap) HoldHeartbeats() (passed int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held == nil {
		t.held = make(chan struct{})
	}
	return t.counts[Heartbeat]
}

// Heal lets everything through again.
func (t *Tap) Heal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.faults)
	if t.held != nil {
		close(t.held)
		t.held = nil
	}
}
