package lifecycle

import (
	"math"
	"time"
)

const (
	// warmUpSteps is the number of weights in a warm-up. The last is the whole, and begins when the period ends.
	warmUpSteps = 10
	// leastWeight is the smallest that every Nacos keeps as it was sent.
	leastWeight = 0.01
)

// WarmUp returns the weight of an entry that was first listed so long ago, and the wait until that weight
// next changes. The wait is zero once the weight is whole.
func WarmUp(whole float64, period, elapsed time.Duration) (weight float64, wait time.Duration) {
	elapsed, weight = max(elapsed, 0), stepWeight(whole, 1)
	for step := 2; step <= warmUpSteps; step++ {
		next, begins := stepWeight(whole, step), period*time.Duration(step-1)/(warmUpSteps-1)
		if begins > elapsed && next != weight {
			return weight, begins - elapsed
		}
		weight = next
	}
	return weight, 0
}

// stepWeight is a whole number wherever the weight leaves room for one, because the Go SDK reads 0.1 as 0.
func stepWeight(whole float64, step int) float64 {
	share := whole * float64(step) / warmUpSteps
	switch {
	case step == warmUpSteps:
		return whole
	case whole >= 2:
		return max(math.Floor(share), 1)
	default:
		return min(max(math.Round(share*100)/100, leastWeight), whole)
	}
}
