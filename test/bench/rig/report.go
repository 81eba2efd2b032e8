package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// MiB is the unit of most memory figures.
const MiB = 1 << 20

// Figure is one measurement. One with no target is only reported.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
	// Floor is what the value is compared with, in the same unit and from the same run.
	Floor *float64 `json:"floor,omitempty"`
	// Target is the most that passes, in the same unit.
	Target  *float64 `json:"target,omitempty"`
	Verdict string   `json:"verdict,omitempty"`
}

// Plain returns a figure with no target.
func Plain(name string, value float64, unit string) Figure {
	return Figure{Name: name, Value: value, Unit: unit}
}

// AtMost gives the figure a target.
func (f Figure) AtMost(target float64) Figure {
	f.Target, f.Verdict = &target, "miss"
	if f.Value <= target {
		f.Verdict = "pass"
	}
	return f
}

// Within gives the figure a floor, and a multiple of that as its target.
func (f Figure) Within(times, floor float64) Figure {
	f.Floor = &floor
	return f.AtMost(times * floor)
}

// Missed reports whether the figure is past its target.
func (f Figure) Missed() bool { return f.Verdict == "miss" }

func (f Figure) cells() []string {
	amount := func(value *float64) string {
		if value == nil {
			return ""
		}
		return strings.TrimSpace(round(*value) + " " + f.Unit)
	}
	value, target, verdict := amount(&f.Value), amount(f.Target), f.Verdict
	if f.Floor != nil && *f.Floor > 0 {
		value += fmt.Sprintf(" (%.2fx)", f.Value / *f.Floor)
		target += fmt.Sprintf(" (%.3gx)", *f.Target / *f.Floor)
	}
	if f.Missed() {
		verdict = "MISS by " + amount(new(f.Value-*f.Target))
	}
	return []string{f.Name, value, amount(f.Floor), target, verdict}
}

func round(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// Report is the outcome of a run.
type Report struct {
	Machine  string `json:"machine"`
	Nacos    string `json:"nacos"`
	Pods     int    `json:"pods"`
	Services int    `json:"services"`
	// Runs is the number of runs of which the figures are the median, if there was more than one.
	Runs    int      `json:"runs,omitempty"`
	Figures []Figure `json:"figures"`
	// Errors are the measurements that could not be made.
	Errors []string `json:"errors,omitempty"`
}

// Add records figures, and logs them at once.
func (r *Report) Add(figures ...Figure) {
	for _, figure := range figures {
		// JSON cannot hold these, and the other figures must not be lost with it.
		if math.IsNaN(figure.Value) || math.IsInf(figure.Value, 0) {
			r.Errors = append(r.Errors, figure.Name+": there was nothing to measure")
			continue
		}
		cells := figure.cells()
		log.Printf("  %s: %s %s", cells[0], cells[1], cells[4])
		r.Figures = append(r.Figures, figure)
	}
}

// Median returns, for each figure, the run in the middle. A figure with a floor is ranked by its ratio to that.
func Median(runs []Report) Report {
	median := runs[0]
	median.Runs, median.Figures, median.Errors = len(runs), nil, nil
	var names []string
	byName := map[string][]Figure{}
	for _, run := range runs {
		median.Errors = append(median.Errors, run.Errors...)
		for _, figure := range run.Figures {
			if byName[figure.Name] = append(byName[figure.Name], figure); len(byName[figure.Name]) == 1 {
				names = append(names, figure.Name)
			}
		}
	}
	for _, name := range names {
		ranked := slices.SortedFunc(slices.Values(byName[name]), func(a, b Figure) int { return cmp.Compare(a.rank(), b.rank()) })
		median.Figures = append(median.Figures, ranked[len(ranked)/2])
	}
	return median
}

func (f Figure) rank() float64 {
	if f.Floor != nil && *f.Floor > 0 {
		return f.Value / *f.Floor
	}
	return f.Value
}

// Write prints the report as a table, and saves it as JSON.
func (r *Report) Write(text io.Writer, jsonPath string) error {
	fmt.Fprintf(text, "\n%d pods in %d services on %s; %s\n\n", r.Pods, r.Services, r.Nacos, r.Machine)
	if r.Runs > 0 {
		fmt.Fprintf(text, "Each figure is the median of %d runs.\n\n", r.Runs)
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FIGURE\tMEASURED\tFLOOR\tTARGET\tVERDICT")
	for _, figure := range r.Figures {
		fmt.Fprintln(table, strings.Join(figure.cells(), "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, problem := range r.Errors {
		fmt.Fprintln(text, "NOT MEASURED:", problem)
	}
	fmt.Fprintln(text, "\nAs JSON:", jsonPath)
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(jsonPath, append(encoded, '\n'), 0o644)
}
