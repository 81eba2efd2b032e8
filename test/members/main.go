// Members restarts the three members of a real Nacos cluster one by one, and then kills one for good. It
// fails if that closes a KeepServing gate, or takes such a pod from a consumer. docs/failures.md has the figures.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

const (
	results = "bin/members-results"
	// pause follows each restart. aftermath outlasts deleteTimeout, so that an entry without heartbeats is seen to expire.
	pause, aftermath = 15 * time.Second, 75 * time.Second
)

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal("members: ", err)
	}
}

func run(ctx context.Context) (err error) {
	if err := nacosserver.Available(); err != nil {
		return err
	}
	log.Print("Starting the API server and three members")
	cluster, err := rig.Start("bin/manager", results)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	members, err := nacosserver.StartCluster(ctx, 3, nacosserver.Options{})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, members[0].Stop(), members[1].Stop(), members[2].Stop(), members[0].Close())
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	urls := []string{members[0].URL, members[1].URL, members[2].URL}
	pods, err := startFleet(ctx, cluster, strings.Join(urls, ", "))
	if err != nil {
		return err
	}
	reader, err := newConsumer(urls)
	if err != nil {
		return err
	}
	kill := func(i int) error {
		log.Printf("Killing member %d", i)
		reader.setLive(i, false)
		return members[i].Stop()
	}
	restartAll := func() error {
		for i, member := range members {
			if err := errors.Join(kill(i), member.Resume(ctx)); err != nil {
				return err
			}
			log.Printf("Member %d is back", i)
			reader.setLive(i, true)
			if err := rig.Sleep(ctx, pause); err != nil {
				return err
			}
		}
		return nil
	}

	report := rig.Report{Machine: rig.Machine(), Nacos: "three members of " + members[0].Name, Pods: pods.Pods, Services: pods.Services}
	if err := errors.Join(
		measure(ctx, &report, "Rolling restart", pods, reader, restartAll),
		measure(ctx, &report, "One killed", pods, reader, func() error { return errors.Join(kill(1), rig.Sleep(ctx, aftermath)) }),
	); err != nil {
		report.Errors = append(report.Errors, err.Error())
	}
	if err := report.Write(os.Stdout, filepath.Join(results, "members.json")); err != nil {
		return err
	}
	if len(report.Errors) > 0 || slices.ContainsFunc(report.Figures, rig.Figure.Missed) {
		return fmt.Errorf("failed; the manager's log is in %s", results)
	}
	return nil
}

// measure begins with every pod listed, and reports what a fault did to them.
func measure(ctx context.Context, report *rig.Report, name string, pods *fleet, reader *consumer, fault func() error) error {
	before, err := pods.restore(ctx)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	seen := make(chan tally)
	go func() { seen <- reader.run(reading) }()
	err = fault()
	stop()
	lists := <-seen
	after, censusErr := pods.census(ctx)
	if err := errors.Join(err, censusErr); err != nil {
		return err
	}
	if lists.read == 0 {
		return errors.New("the consumer could read no list")
	}
	figure := func(what string, value int) rig.Figure { return rig.Plain(name+": "+what, float64(value), "") }
	report.Add(
		figure("KeepServing gates that moved", after.gatesMovedSince(before)).AtMost(0),
		figure("KeepServing pods left without a lease", after.unleased).AtMost(0),
		figure("KeepServing leases recovered", after.recoveries-before.recoveries),
		figure("lists read", lists.read),
		figure("lists that lacked a healthy pod", lists.lacking).AtMost(0),
		figure("lists that failed", lists.failed),
		figure("strict leases ended", len(after.ended)),
	)
	return nil
}
