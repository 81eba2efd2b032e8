package lifecycle

import (
	"slices"
	"testing"
	"time"
)

func TestWarmUpAtOneMoment(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		whole           float64
		period, elapsed time.Duration
		weight          float64
		wait            time.Duration
	}{
		"no warm-up":                      {100, 0, 0, 100, 0},
		"the start":                       {100, 90 * s, 0, 10, 10 * s},
		"within a step":                   {100, 90 * s, 34 * s, 40, 6 * s},
		"just before the end":             {100, 90 * s, 90*s - 1, 90, 1},
		"the end":                         {100, 90 * s, 90 * s, 100, 0},
		"long after":                      {100, 90 * s, 1000 * time.Hour, 100, 0},
		"a start on a clock that led":     {100, 90 * s, -5 * s, 10, 10 * s},
		"equal steps are waited for once": {3, 90 * s, 0, 1, 60 * s},
		"no weight":                       {0, 90 * s, 0, 0, 0},
	} {
		if weight, wait := WarmUp(test.whole, test.period, test.elapsed); weight != test.weight || wait != test.wait {
			t.Errorf("%s: got %g and %s, want %g and %s", name, weight, wait, test.weight, test.wait)
		}
	}
}

func TestWarmUpSteps(t *testing.T) {
	for whole, want := range map[float64][]float64{
		100:   {10, 20, 30, 40, 50, 60, 70, 80, 90, 100},
		25:    {2, 5, 7, 10, 12, 15, 17, 20, 22, 25},
		5:     {1, 2, 3, 4, 5},
		2.5:   {1, 2, 2.5},
		1:     {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1},
		0.03:  {0.01, 0.02, 0.03},
		0.005: {0.005},
	} {
		var got []float64
		for elapsed, wait := time.Duration(0), time.Duration(1); wait > 0; elapsed += wait {
			var weight float64
			weight, wait = WarmUp(whole, time.Minute, elapsed)
			got = append(got, weight)
		}
		if !slices.Equal(got, want) {
			t.Errorf("weight %g rises through %v, want %v", whole, got, want)
		}
	}
}
