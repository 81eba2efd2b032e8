package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// takeoverWatch is how long the wire is watched after the leader is killed. It outlasts the target.
const takeoverWatch = 25 * time.Second

// hold waits for what the other sections have left of the time that the leases must be held.
func (b *bench) hold(ctx context.Context) error {
	end := b.complete.Add(b.holdFor)
	if slices.Contains(b.sections, "takeover") {
		end = end.Add(-takeoverWatch)
	}
	if time.Until(end) > b.window {
		b.profileAside(ctx, "idle")
	}
	for left := time.Until(end); left > 0; left = time.Until(end) {
		log.Printf("  %s to go", left.Round(time.Second))
		if err := rig.Sleep(ctx, min(left, 30*time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// takeover starts a standby, and kills the leader.
func (b *bench) takeover(ctx context.Context) error {
	started := time.Now()
	standby, err := b.StartReplica(ctx)
	if err != nil {
		return err
	}
	warmUp := time.Since(started)
	warm, standbyErr := standby.Usage()
	old, leaderErr := b.leader.Usage()
	metrics, err := b.leader.Metrics(ctx)
	if err := errors.Join(standbyErr, leaderErr, err); err != nil {
		return err
	}
	b.report.Add(
		rig.Plain("Longest silence of an instance under one leader", b.wire.longestSilence(time.Now()).Seconds(), "s"),
		rig.Plain("Resident memory, the leader's peak so far", old.PeakResident/rig.MiB, "MiB"),
		rig.Plain("Time for a standby to fill its caches", warmUp.Seconds(), "s"),
		rig.Plain("Resident memory, the standby's peak", warm.PeakResident/rig.MiB, "MiB"),
	)

	killed, moves := time.Now(), b.fleet.GateMoves()
	b.leader.Kill()
	b.leader, b.earlierDeaths = standby, b.earlierDeaths+metrics.Deaths()
	b.profileAside(ctx, "takeover")
	if err := rig.Sleep(ctx, takeoverWatch); err != nil {
		return err
	}
	successor, err := b.leader.Usage()
	if err != nil {
		return err
	}
	b.report.Add(
		rig.Plain("Longest silence after the leader is killed", b.wire.longestSilence(time.Now()).Seconds(), "s").AtMost(20),
		b.evenness("after the takeover", killed),
		rig.Plain("Gates moved by the takeover", float64(b.fleet.GateMoves()-moves), "").AtMost(0),
		rig.Plain("Resident memory, the successor's peak", successor.PeakResident/rig.MiB, "MiB"),
	)
	return nil
}

// survival sums up the run so far. Deaths are counted twice over: by the managers, and on the wire.
func (b *bench) survival(ctx context.Context) error {
	metrics, err := b.leader.Metrics(ctx)
	if err != nil {
		return err
	}
	deaths := max(b.earlierDeaths+metrics.Deaths(), float64(b.wire.counts().repeats))
	b.report.Add(
		rig.Plain("Time for which the whole fleet was held", time.Since(b.complete).Seconds(), "s"),
		rig.Plain("Leases that died, from the first pod on", deaths, "").AtMost(0),
		b.evenness("from the first pod on", time.Time{}),
	)
	return nil
}

// restart loses all of Nacos's instances, which queues the whole fleet's registrations at once.
// While over half are still queued, some pods turn unready, and their deregistrations must overtake.
func (b *bench) restart(ctx context.Context) error {
	moves, stopped, before := b.fleet.GateMoves(), time.Now(), b.wire.counts()
	answered, err := b.nacos.restart(ctx)
	if err != nil {
		return err
	}
	b.profileAside(ctx, "restart")
	queued := func() int { return b.pods - (b.wire.counts().registrations - before.registrations) }
	var leavers []*rig.Pod
	if b.pods > maxPodsOnRealNacos {
		if leavers, err = b.overtake(ctx, queued); err != nil {
			return err
		}
	}

	var registered []time.Time
	for _, pod := range b.members {
		if slices.Contains(leavers, pod) {
			continue
		}
		at, err := b.wire.await(ctx, pod, nacos.OpRegister, stopped)
		if err != nil {
			return err
		}
		registered = append(registered, at)
	}
	recovered, err := b.leader.Metrics(ctx)
	if err := errors.Join(err, rig.Sleep(ctx, 3*beatInterval)); err != nil {
		return err
	}
	later, err := b.leader.Metrics(ctx)
	usage, usageErr := b.leader.Usage()
	if err := errors.Join(err, usageErr); err != nil {
		return err
	}
	repeats := b.wire.counts().registrations - before.registrations - len(registered)
	for _, pod := range leavers {
		if !b.fleet.Seen(pod).GateOpen {
			moves++ // It closed by right.
		}
		if b.wire.instance(pod).registered.After(stopped) {
			repeats--
		}
	}
	b.report.Add(
		rig.Plain("Nacos answers again to the first registration", slices.MinFunc(registered, time.Time.Compare).Sub(answered).Seconds(), "s").AtMost(1),
		rig.Plain("Nacos answers again to the last registration", slices.MaxFunc(registered, time.Time.Compare).Sub(answered).Seconds(), "s"),
		rig.Plain("Gates moved by the restart", float64(b.fleet.GateMoves()-moves), "").AtMost(0),
		rig.Plain("Registrations in the busiest second", b.wire.busiestSecond(nacos.OpRegister, answered), ""),
		b.evenness("after that mass start", answered),
		rig.Plain("Leases that died in it or after it", max(later.Deaths()-recovered.Deaths(), float64(repeats)), "").AtMost(0),
		rig.Plain("Resident memory, peak with the restart", usage.PeakResident/rig.MiB, "MiB"),
	)
	return nil
}

// overtake turns pods unready for as long as half of the fleet is queued, and returns them.
func (b *bench) overtake(ctx context.Context, queued func() int) ([]*rig.Pod, error) {
	if err := testenv.Await(ctx, func() error {
		if queued() == b.pods {
			return errors.New("no registration followed the restart")
		}
		return nil
	}); err != nil {
		return nil, err
	}
	pods := b.sample(latencySamples)
	sent := make([]time.Time, len(pods))
	// The API server is slow now, so the writes must not wait for each other.
	pace := time.Tick(40 * time.Millisecond)
	if err := rig.Each(ctx, "pods turned unready", len(pods), 16, func(ctx context.Context, i int) error {
		if <-pace; queued() < b.pods/2 {
			return nil
		}
		sent[i] = time.Now()
		return b.fleet.Report(ctx, pods[i], false)
	}); err != nil {
		return nil, err
	}
	var leavers []*rig.Pod
	var delays []time.Duration
	for i, pod := range pods {
		if sent[i].IsZero() {
			continue
		}
		c, err := b.follow(ctx, pod, false, sent[i])
		if err != nil {
			return nil, err
		}
		leavers, delays = append(leavers, pod), append(delays, c.arrived.Sub(c.seen))
	}
	name := fmt.Sprintf("Watch event to deregistration, %d or more queued", b.pods/2)
	b.report.Add(
		rig.Plain(name+", median", percentile(delays, 50), "ms"),
		rig.Plain(fmt.Sprintf("%s, p99 of %d", name, len(delays)), percentile(delays, 99), "ms").AtMost(100),
	)
	return leavers, nil
}
