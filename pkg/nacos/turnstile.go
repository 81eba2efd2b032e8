package nacos

import "time"

const (
	// promptBeats is how many heartbeats to one server may be in flight before the next waits for a place.
	promptBeats = 32
	// maxPatience bounds that wait. It is below stall, so that waiting alone skips no slot.
	maxPatience = stall / 2
)

// turnstile makes a burst of heartbeats share connections. net/http dials for every request that finds
// none idle, so after a pause on either side hundreds would be opened, and their cost would lengthen
// the pause. It only delays: a cap would let the slow replies to some leases end the others.
type turnstile chan struct{}

// enter waits for a place, and reports whether it got one, which must then be left.
func (t turnstile) enter(timings Timings) bool {
	select {
	case t <- struct{}{}:
		return true
	default:
	}
	select {
	case t <- struct{}{}:
		return true
	case <-time.After(min(maxPatience, (timings.HeartbeatTimeout-timings.HeartbeatInterval)/8)):
		return false
	}
}

func (t turnstile) leave() { <-t }
