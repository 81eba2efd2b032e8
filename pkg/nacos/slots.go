package nacos

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

const (
	// stall is the lateness from which a heartbeat counts as having missed its slot.
	stall = 500 * time.Millisecond
	// slotWidth lets neighbours share a wake-up of the process, which costs more than a heartbeat.
	slotWidth = 10 * time.Millisecond
)

// slots are the moments at which one instance beats: every interval of the wall clock, at a phase that
// depends only on the instance. So heartbeats are spread evenly however the leases were started, and
// a successor in another process keeps the rhythm.
type slots struct {
	Timings
	phase time.Duration
}

// phaseOf needs a hash that mixes well, since addresses in a fleet differ by a digit.
func phaseOf(identity string, interval time.Duration) time.Duration {
	sum := sha256.Sum256([]byte(identity))
	return time.Duration(binary.BigEndian.Uint64(sum[:]) % uint64(interval)).Truncate(slotWidth)
}

// next returns the wait for the first slot after now: above zero, and at most one interval.
func (s slots) next(now time.Time) time.Duration {
	sinceSlot := (time.Duration(now.UnixNano()) - s.phase) % s.HeartbeatInterval
	if sinceSlot < 0 {
		sinceSlot += s.HeartbeatInterval
	}
	return s.HeartbeatInterval - sinceSlot
}

// afterRegistration returns the wait for the first heartbeat, after a registration that took so long.
func (s slots) afterRegistration(now time.Time, took time.Duration) time.Duration {
	wait := s.next(now)
	if wait < s.HeartbeatInterval/2 {
		// Nacos 1.4 applies a registration after acknowledging it, and would not find the instance yet.
		wait += s.HeartbeatInterval
	}
	if wait > s.HeartbeatInterval/2 && took+wait > max(s.HeartbeatInterval, s.HeartbeatTimeout/2) {
		// That slot is too near the timeout, so one heartbeat goes out of step on the way to it.
		return max(wait/2, s.HeartbeatInterval/2)
	}
	return wait
}

// afterBeat returns the wait for the next heartbeat, given how long ago the last one fell due.
func (s slots) afterBeat(now time.Time, sinceDue time.Duration) time.Duration {
	wait := s.next(now)
	if sinceDue+wait < s.HeartbeatInterval/8 {
		// Timers do not follow the wall clock exactly, and this is the slot that was just used.
		wait += s.HeartbeatInterval
	}
	return wait
}

// skips reports whether a late heartbeat should wait for its next slot. After a stall all timers fire
// together, and that burst could overload Nacos. Only an instance that waiting would turn unhealthy goes at once.
func (s slots) skips(now time.Time, late, silence time.Duration) bool {
	if late < stall {
		return false
	}
	return silence >= s.HeartbeatTimeout || silence+s.next(now) < s.HeartbeatTimeout*3/4
}
