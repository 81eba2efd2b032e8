// Bench measures a real manager process against a real API server, and prints each figure beside its
// floor and its target. A missed target is reported; only a measurement that fails is an error.
// docs/performance.md explains the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// maxPodsOnRealNacos is the size past which Nacos would take the cores from what is being measured.
const maxPodsOnRealNacos = 2000

type section struct {
	name string
	run  func(*bench, context.Context) error
}

// sections run in this order, on one fleet. The hold lasts from the fleet's start to the end of the takeover.
var sections = []section{
	{"idle", (*bench).idle},
	{"latency", (*bench).latency},
	{"life", (*bench).life},
	{"bystanders", (*bench).bystanders},
	{"replace", (*bench).replace},
	{"hold", (*bench).hold},
	{"takeover", (*bench).takeover},
	{"restart", (*bench).restart},
	{"neighbour", (*bench).neighbour},
}

type options struct {
	pods, services    int
	sections          []string
	simulate, profile bool
	window, holdFor   time.Duration
	manager, results  string
}

// bench is one run.
type bench struct {
	options
	*rig.Rig
	report rig.Report

	nacos  backend
	wire   *wire
	fleet  *rig.Fleet
	leader *rig.Replica
	// members has the pod at each of the fleet's places.
	members []*rig.Pod

	// complete is when the last pod had started.
	complete time.Time
	// earlierDeaths are the lease deaths that a killed leader had counted.
	earlierDeaths float64
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch os.Getenv(roleVariable) {
	case simulatorRole:
		err = serveSimulator()
	case floorRole:
		err = beatBarely(os.Args[1:])
	default:
		err = run(ctx)
	}
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() (o options, err error) {
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	flag.IntVar(&o.pods, "pods", 1000, "The size of the fleet.")
	flag.IntVar(&o.services, "services", 0, "The number of services, each with a policy. 0 means one for every 20 pods.")
	chosen := flag.String("sections", strings.Join(names, ","), "What to measure once the fleet has started.")
	flag.BoolVar(&o.simulate, "simulator", false, fmt.Sprintf("Use the simulator for Nacos, as is always done above %d pods.", maxPodsOnRealNacos))
	flag.BoolVar(&o.profile, "profile", false, "Also save CPU profiles. They add a little to the manager's memory.")
	flag.DurationVar(&o.window, "window", 20*time.Second, "How long each rate is measured.")
	flag.DurationVar(&o.holdFor, "hold", 0, "The least time for which the whole fleet's leases are held.")
	flag.StringVar(&o.manager, "manager", "bin/manager", "The program to measure.")
	flag.StringVar(&o.results, "results", "bin/bench-results", "The folder for bench.json, the managers' logs and the profiles.")
	flag.Parse()

	o.sections = strings.FieldsFunc(*chosen, func(r rune) bool { return r == ',' })
	o.simulate = o.simulate || o.pods > maxPodsOnRealNacos
	if o.services == 0 {
		o.services = o.pods / 20
	}
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	case o.pods < 100:
		return o, errors.New("--pods must be at least 100")
	case o.services < 1 || o.services > o.pods:
		return o, errors.New("--services must be from 1 to --pods")
	case o.window < beatInterval:
		return o, fmt.Errorf("--window must be at least one heartbeat interval, %s", beatInterval)
	case slices.ContainsFunc(o.sections, func(name string) bool { return !slices.Contains(names, name) }):
		return o, fmt.Errorf("--sections is %q: choose among %s", *chosen, strings.Join(names, ","))
	}
	return o, nil
}

func run(ctx context.Context) (err error) {
	b := &bench{wire: newWire()}
	if b.options, err = parseFlags(); err != nil {
		return err
	}
	log.Print("Starting the API server and Nacos")
	if b.Rig, err = rig.Start(b.manager, b.results); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if b.nacos, err = startBackend(ctx, b.simulate, b.wire); err != nil {
		return err
	}
	defer b.nacos.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.report = rig.Report{Machine: rig.Machine(), Nacos: b.nacos.name(), Pods: b.pods, Services: b.services}
	if b.fleet, err = b.NewFleet(ctx, rig.Layout{
		NacosURL: b.nacos.url(), Pods: b.pods, Services: b.services,
		Recovery: v1alpha1.RecoveryAutomatic, OnLeaseLoss: v1alpha1.KeepServing,
	}); err != nil {
		return err
	}
	if b.leader, err = b.StartReplica(ctx); err != nil {
		return err
	}
	return b.measure(ctx)
}

func (b *bench) measure(ctx context.Context) error {
	if b.attempt(ctx, section{"start", (*bench).start}) {
		for _, s := range sections {
			// A restart of Nacos ends leases by design.
			if s.name == "restart" && ctx.Err() == nil {
				b.attempt(ctx, section{"survival", (*bench).survival})
			}
			if slices.Contains(b.sections, s.name) && ctx.Err() == nil {
				b.attempt(ctx, s)
			}
		}
	}
	if err := b.report.Write(os.Stdout, filepath.Join(b.results, "bench.json")); err != nil {
		return err
	}
	if len(b.report.Errors) > 0 {
		return errors.New("not everything could be measured")
	}
	return nil
}

// attempt runs a section. A long run is too dear to lose to one failure, so that is only recorded.
func (b *bench) attempt(ctx context.Context, s section) bool {
	log.Print("Measuring: ", s.name)
	err := s.run(b, ctx)
	if err != nil {
		log.Printf("  failed: %v", err)
		b.report.Errors = append(b.report.Errors, s.name+": "+err.Error())
	}
	return err == nil
}

// profileAside saves a CPU profile of what comes next, if profiles were asked for.
func (b *bench) profileAside(ctx context.Context, name string) {
	if !b.profile {
		return
	}
	go func(replica *rig.Replica) {
		if err := replica.Profile(ctx, name, int(b.window.Seconds())); err != nil && ctx.Err() == nil {
			log.Printf("  no CPU profile of %s: %v", name, err)
		}
	}(b.leader)
}
