// Soak churns a fleet on real Nacos while it kills the leader again and again, and fails unless no lease
// died, no consumer saw a gap, and no ghost is left. docs/performance.md explains the figures.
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
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

type options struct {
	pods, churn         int
	duration, killEvery time.Duration
	manager, results    string
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal("soak: ", err)
	}
}

func parseFlags() (o options, err error) {
	flag.IntVar(&o.pods, "pods", 1000, "The size of the fleet, with 20 pods to a service.")
	flag.IntVar(&o.churn, "churn", 6, "How many pods are disturbed in a second.")
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "How long the churn lasts.")
	flag.DurationVar(&o.killEvery, "kill-every", time.Minute, "How often the leader is killed.")
	flag.StringVar(&o.manager, "manager", "bin/manager", "The program to test.")
	flag.StringVar(&o.results, "results", "bin/soak-results", "The folder for soak.json, the managers' logs and their heap profiles.")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	case o.pods < 20:
		return o, errors.New("--pods must be at least 20")
	case o.churn < 1 || o.churn > 1000:
		return o, errors.New("--churn must be from 1 to 1000")
	case o.killEvery < 20*time.Second || o.killEvery > o.duration:
		return o, errors.New("--kill-every must be from 20s, which leaves time for a takeover, to --duration")
	}
	return o, nil
}

func run(ctx context.Context) (err error) {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	if err := nacosserver.Available(); err != nil {
		return err
	}
	log.Print("Starting the API server and Nacos")
	cluster, err := rig.Start(o.manager, o.results)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	server, err := nacosserver.Start(ctx, nacosserver.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// Strict leases, so that nothing fixes a death before it is seen.
	fleet, err := cluster.NewFleet(ctx, rig.Layout{
		NacosURL: server.URL, Pods: o.pods, Services: o.pods / 20,
		Recovery: v1alpha1.RecoveryManual, OnLeaseLoss: v1alpha1.MarkUnready,
	})
	if err != nil {
		return err
	}
	report := rig.Report{Machine: rig.Machine(), Nacos: server.Name, Pods: fleet.Pods, Services: fleet.Services}
	if err := soak(ctx, o, cluster, fleet, &report); err != nil {
		report.Errors = append(report.Errors, err.Error())
	}
	if err := report.Write(os.Stdout, filepath.Join(o.results, "soak.json")); err != nil {
		return err
	}
	if len(report.Errors) > 0 || slices.ContainsFunc(report.Figures, rig.Figure.Missed) {
		return fmt.Errorf("failed; the managers' logs are in %s", o.results)
	}
	return nil
}

func soak(ctx context.Context, o options, cluster *rig.Rig, fleet *rig.Fleet, report *rig.Report) error {
	managers, err := startPair(ctx, cluster)
	if err != nil {
		return err
	}
	log.Printf("Starting %d pods", o.pods)
	pods := newChurn(fleet)
	if err := errors.Join(pods.start(ctx), cluster.Writes.Settle(ctx)); err != nil {
		return err
	}
	reader, err := newConsumer(fleet, &pods.roster)
	if err != nil {
		return err
	}
	defer reader.client.Close()

	log.Printf("Churning for %s, and killing the leader every %s", o.duration, o.killEvery)
	end := time.Now().Add(o.duration)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return pods.run(running, o.churn, end) })
	group.Go(func() error { return reader.run(running, end) })
	group.Go(func() error { return managers.killUntil(running, o.killEvery, end) })
	if err := group.Wait(); err != nil {
		return err
	}

	// This is well short of deleteTimeout, after which a ghost would expire unseen.
	if err := cluster.Writes.Settle(ctx); err != nil {
		return err
	}
	ghosts, ghostsErr := reader.ghosts(ctx)
	deaths, deathsErr := managers.deaths(ctx)
	if err := errors.Join(ghostsErr, deathsErr); err != nil {
		return err
	}
	report.Add(
		rig.Plain("False lease deaths", deaths, "").AtMost(0),
		rig.Plain("Gaps seen by a consumer", float64(len(reader.gaps)), "").AtMost(0),
		rig.Plain("Ghosts at the end", float64(ghosts), "").AtMost(0),
		rig.Plain("Gates that never followed their pod", float64(pods.stuck.Load()), "").AtMost(0),
		rig.Plain("Longest that a stopped pod stayed listed", reader.longestLinger.Seconds(), "s"),
		rig.Plain("Pods replaced", float64(pods.replaced.Load()), ""),
		rig.Plain("Readiness flaps", float64(pods.flapped.Load()), ""),
		rig.Plain("Leaders killed", float64(len(managers.killed)), ""),
		rig.Plain("Lists read by the consumer", float64(reader.lists), ""),
	)
	first, last := managers.killed[0], managers.last
	report.Add(
		rig.Plain("Leader's resident memory at the start", first.resident/rig.MiB, "MiB"),
		rig.Plain("Leader's resident memory at the end", last.resident/rig.MiB, "MiB"),
		rig.Plain("Leader's live heap at the start", first.liveHeap/rig.MiB, "MiB"),
		rig.Plain("Leader's live heap at the end", last.liveHeap/rig.MiB, "MiB"),
	)
	return nil
}
