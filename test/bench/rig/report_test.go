package rig

import "testing"

func TestTheMedianKeepsAValueWithTheFloorOfItsOwnRun(t *testing.T) {
	var runs []Report
	for _, run := range []struct{ latency, floor, memory float64 }{{30, 10, 1}, {10, 5, 3}, {20, 20, 2}} {
		runs = append(runs, Report{Figures: []Figure{Plain("latency", run.latency, "ms").Within(1.5, run.floor), Plain("memory", run.memory, "MiB")}})
	}
	runs[2].Errors = []string{"lost"}
	got := Median(runs)
	if latency, memory := got.Figures[0], got.Figures[1]; latency.Value != 10 || *latency.Floor != 5 || !latency.Missed() || memory.Value != 2 || len(got.Errors) != 1 {
		t.Errorf("got %+v", got)
	}
}
