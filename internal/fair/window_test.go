package fair

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAdaptiveBudgetFindsWhatAServerCanTake(t *testing.T) {
	const requests, workTime = 5000, 20 * time.Millisecond
	for name, test := range map[string]struct{ threads, places, mostInFlight int }{
		"a small server":             {threads: 4, places: 64, mostInFlight: 13},
		"a larger one":               {threads: 16, places: 64, mostInFlight: 43},
		"one that exceeds the limit": {threads: 100, places: 16, mostInFlight: 16},
		"a limit below the least":    {threads: 100, places: 2, mostInFlight: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			threads, began, most := make(chan struct{}, test.threads), time.Now(), 0
			var all sync.WaitGroup
			b := &Budget[int]{Places: test.places, Adaptive: true}
			b.Wake = func(key int) {
				most = max(most, len(b.holders))
				all.Go(func() {
					sent := time.Now()
					threads <- struct{}{}
					time.Sleep(workTime)
					<-threads
					b.Adapt(sent, true)
					b.Drop(key)
				})
			}
			for key := range requests {
				if b.Take(key, Line{}) {
					b.Wake(key)
				}
			}
			all.Wait()
			best := requests * workTime / time.Duration(min(test.threads, test.places))
			if took := time.Since(began); took > best*11/10 || most > test.mostInFlight {
				t.Errorf("%s: it took %s where %s is possible, with up to %d in flight", name, took, best, most)
			}
		})
	}
}
