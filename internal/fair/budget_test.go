package fair

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

func TestTheOrderOfService(t *testing.T) {
	const mingled = 1
	for name, test := range map[string]struct {
		turn int
		// Each key is a tenant, a batch and a number. A capital tenant waits last, and - drops a key.
		arrivals, want string
	}{
		"tenants take turns":         {0, "ax1 ax2 ax3 bx1 cx1 bx2", "ax1 bx1 cx1 ax2 bx2 ax3"},
		"a batch is served whole":    {9, "ax1 ay1 bx1 ax2 ay2 bx2", "ax1 ax2 bx1 bx2 ay1 ay2"},
		"but a turn has a limit":     {2, "ax1 ax2 ax3 bx1", "ax1 ax2 bx1 ax3"},
		"or batches take turns too":  {mingled, "ax1 ax2 ax3 bx1 ay1", "ax1 bx1 ay1 ax2 ax3"},
		"some wait for all the rest": {0, "Ax1 bx1 bx2", "bx1 bx2 Ax1"},
		"asking twice keeps a place": {0, "ax1 ax2 ax1", "ax1 ax2"},
		"a key can leave the line":   {0, "ax1 ax2 -ax1", "ax2"},
		"and move to a quicker one":  {0, "Ax1 Ax2 ax2", "ax2 Ax1"},
	} {
		var served []string
		b := &Budget[string]{Places: 1, Turn: test.turn, Mingle: test.turn == mingled, Wake: func(key string) { served = append(served, key) }}
		b.Take("holder", Line{})
		for arrival := range strings.FieldsSeq(test.arrivals) {
			key := strings.ToLower(arrival)
			if left, leaves := strings.CutPrefix(key, "-"); leaves {
				b.Drop(left)
			} else if b.Take(key, Line{Tenant: key[:1], Batch: key[1:2], Last: key != arrival}) {
				t.Errorf("%s: %s took a place that is held", name, key)
			}
		}
		b.Drop("holder")
		for i := 0; i < len(served); i++ { //nolint:intrange // Each drop serves another.
			if !b.Take(served[i], Line{}) {
				t.Errorf("%s: %s was woken without a place", name, served[i])
			}
			b.Drop(served[i])
		}
		if got := strings.Join(served, " "); got != strings.ToLower(test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestATenantKeepsToItsShareWhileAnotherIsActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var woken []int
		b := &Budget[int]{Places: 4, Share: 1, Wake: func(key int) { woken = append(woken, key) }}
		for key := range 10 {
			if got := b.Take(key, Line{Tenant: "noisy"}); got != (key < 4) {
				t.Fatalf("alone, key %d has a place: %t", key, got)
			}
		}
		b.Take(100, Line{Tenant: "quiet", Last: true})
		for _, key := range []int{0, 1, 2, 100, 3} {
			b.Drop(key)
		}
		if !b.Take(101, Line{Tenant: "quiet"}) || !slices.Equal(woken, []int{100, 4}) {
			t.Fatalf("the quiet tenant waits, or the noisy one got more than its share: %v", woken)
		}
		b.Drop(101)
		time.Sleep(sharingPeriod + time.Second)
		if b.Drop(4); !slices.Equal(woken, []int{100, 4, 5, 6, 7, 8}) {
			t.Errorf("alone again, it got %v", woken)
		}
	})
}

func TestPlacesAreGivenAtThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		woken, began := make(chan int, 10), time.Now()
		b := &Budget[int]{Places: 100, Pace: rate.NewLimiter(2, 1), Wake: func(key int) { woken <- key }}
		for key := range 5 {
			b.Take(key, Line{})
		}
		for range 4 {
			<-woken
		}
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("five places at two a second took %s", took)
		}
	})
}

func TestKeysThatWaitLastLeavePlacesFree(t *testing.T) {
	var woken []int
	b := &Budget[int]{Places: 4, Share: 1, Wake: func(key int) { woken = append(woken, key) }}
	got := []bool{b.Take(0, Line{Last: true}), b.Take(1, Line{Last: true}), b.Take(2, Line{Last: true}), b.Take(3, Line{})}
	b.Drop(3)
	if b.Drop(0); !slices.Equal(got, []bool{true, false, false, true}) || !slices.Equal(woken, []int{1}) {
		t.Errorf("the keys got places %v, and then %v were woken", got, woken)
	}
	if b.Take(2, Line{}); !slices.Equal(woken, []int{1, 2}) {
		t.Errorf("a key that no longer waits last did not get a free place: %v were woken", woken)
	}
}
