// Watch measures the watch stream: latency, the cost of a change, of a resume, of a watcher and of polls for routes.
//
// The server runs in a child process, so that its memory and CPU are its own. Each watcher has its
// own mutual TLS connection over loopback. docs/watch.md explains the figures.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/rpc"
	"os"
	"runtime"
	"text/tabwriter"
)

const (
	services           = 500
	servicesPerWatcher = 10
	// hotServices are the first services, and take all changes.
	hotServices = 50
)

var scenarios = []Scenario{
	{Name: "base", Endpoints: 10_000, Watchers: 1_000, Interested: 20, fresh: true},
	{Name: "10x endpoints", Endpoints: 100_000, Watchers: 1_000, Interested: 20},
	{Name: "10x watchers", Endpoints: 10_000, Watchers: 10_000, Interested: 20},
	{Name: "10x interested", Endpoints: 10_000, Watchers: 1_000, Interested: 200},
}

type report struct {
	Machine   string       `json:"machine"`
	Floor     latency      `json:"floor"`
	Scenarios []result     `json:"scenarios"`
	Routes    routesResult `json:"routes"`
}

func main() {
	log.SetFlags(0)
	jsonPath := flag.String("json", "", "Also write the figures to this file.")
	serveDir := flag.String("serve", "", "Be the child process, with this certificate folder.")
	routesOnly := flag.Bool("routes", false, "Measure only the polls for routes.")
	flag.Parse()
	if *serveDir != "" {
		serveCommands(*serveDir)
	} else if err := run(*jsonPath, *routesOnly); err != nil {
		log.Fatal(err)
	}
}

func run(jsonPath string, routesOnly bool) error {
	r := report{Machine: fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())}
	certs, err := newCertificates()
	if err != nil {
		return err
	}
	defer os.RemoveAll(certs.serverDir)

	if !routesOnly {
		if err := r.measureStream(certs); err != nil {
			return err
		}
	}
	log.Print("Measuring the polls for routes...")
	if err := withChild(certs, func(child *rpc.Client) error { return r.Routes.measureOn(child, certs) }); err != nil {
		return fmt.Errorf("routes: %w", err)
	}
	if err := r.Routes.print(os.Stdout); err != nil || jsonPath == "" {
		return err
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(jsonPath, append(encoded, '\n'), 0o644)
}

func (r *report) measureStream(certs certificates) (err error) {
	if r.Floor, err = measureFloor(certs, scenarios[0].Interested); err != nil {
		return fmt.Errorf("floor: %w", err)
	}
	for _, s := range scenarios {
		log.Printf("Measuring the watch stream: %s...", s.Name)
		result, err := s.measure(certs)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		r.Scenarios = append(r.Scenarios, result)
	}
	return r.print(os.Stdout)
}

func (r *report) print(out io.Writer) error {
	fmt.Fprintf(out, "Watch stream (%s)\n", r.Machine)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(title, target string, cell func(result) string) {
		fmt.Fprint(table, title)
		for _, s := range r.Scenarios {
			fmt.Fprint(table, "\t", cell(s))
		}
		fmt.Fprintln(table, "\t"+target)
	}
	number := func(title, target, format string, value func(result) float64) {
		row(title, target, func(s result) string { return fmt.Sprintf(format, value(s)) })
	}
	row("", "target, for base", func(s result) string { return s.Name })
	row("endpoints", "", func(s result) string { return fmt.Sprint(s.Endpoints) })
	row("watchers", "", func(s result) string { return fmt.Sprint(s.Watchers) })
	row("watchers of a changed service", "", func(s result) string { return fmt.Sprint(s.Interested) })
	number("change to watcher, p50", "", "%.2f ms", func(s result) float64 { return s.Latency.P50Millis })
	number("change to watcher, p99", "under 20 ms", "%.2f ms", func(s result) float64 { return s.Latency.P99Millis })
	number("queueing a change, p50", "", "%.0f us", func(s result) float64 { return s.QueueMicros })
	number("server CPU per change", "", "%.0f us", func(s result) float64 { return s.ChangeCPUMicros })
	number("server CPU for markers", "", "%.1f%%", func(s result) float64 { return s.MarkerCPUPercent })
	number("messages per resume", "1", "%.3g", func(s result) float64 { return s.ResumeMessages })
	number("server memory per watcher", "under 100 KiB", "%.0f KiB", func(s result) float64 { return s.WatcherKiB })
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "Floor, bare TCP to %d sockets: p50 %.2f ms, p99 %.2f ms\n",
		scenarios[0].Interested, r.Floor.P50Millis, r.Floor.P99Millis)
	return err
}
