package main

import (
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

func TestWireFindsSilenceAndRepeats(t *testing.T) {
	w := newWire()
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	for _, a := range []arrival{
		{at(0), nacos.OpRegister, "beating"},
		{at(0), nacos.OpRegister, "returning"},
		{at(1), nacos.OpDeregister, "returning"},
		{at(5), nacos.OpHeartbeat, "beating"},
		{at(5), nacos.OpHeartbeat, floorIP},
		{at(20), nacos.OpRegister, "beating"},
		{at(21), nacos.OpRegister, "returning"},
	} {
		w.record(a)
	}
	if got, want := w.counts(), (tally{beats: 1, floorBeats: 1, registrations: 4, repeats: 1}); got != want {
		t.Errorf("counted %+v, want %+v", got, want)
	}
	if all, late := w.busiestSecond(nacos.OpRegister, at(0)), w.busiestSecond(nacos.OpRegister, at(1)); all != 2 || late != 1 {
		t.Errorf("the busiest seconds had %g and %g registrations, want 2 and 1", all, late)
	}
	if ended := w.longestSilence(at(22)); ended != 15*time.Second {
		t.Errorf("the longest silence that ended was %s, want 15s", ended)
	}
	if ongoing := w.longestSilence(at(23)); ongoing != 3*time.Second {
		t.Errorf("the longest silence since was %s, want 3s", ongoing)
	}
}
