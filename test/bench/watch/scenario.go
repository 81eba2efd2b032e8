package main

import (
	"context"
	"errors"
	"net/rpc"
	"time"
)

// Scenario is one size of the problem.
type Scenario struct {
	Name      string `json:"name"`
	Endpoints int    `json:"endpoints"`
	Watchers  int    `json:"watchers"`
	// Interested is how many watchers follow each hot service.
	Interested int `json:"interested"`
	// fresh watchers take a full snapshot first, which is slow at ten times the size.
	fresh bool
}

type result struct {
	Scenario
	Latency          latency `json:"latency"`
	QueueMicros      float64 `json:"queueMicros"`
	ChangeCPUMicros  float64 `json:"changeCPUMicros"`
	MarkerCPUPercent float64 `json:"markerCPUPercent"`
	ResumeMessages   float64 `json:"resumeMessages"`
	WatcherKiB       float64 `json:"watcherKiB"`
}

func (s Scenario) measure(certs certificates) (result, error) {
	r := result{Scenario: s}
	err := withChild(certs, func(child *rpc.Client) error { return r.measureOn(child, certs) })
	return r, err
}

func (r *result) measureOn(child *rpc.Client, certs certificates) (err error) {
	var address string
	var empty, full float64
	if err := errors.Join(child.Call("Child.Start", r.Scenario, &address), child.Call("Child.Memory", struct{}{}, &empty)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	watchers, err := newFleet(r.Scenario, address, certs)
	defer watchers.close()
	if err != nil {
		return err
	}
	if r.ResumeMessages, err = watchers.resume(ctx, r.fresh); err != nil {
		return err
	}
	delays := make(chan time.Duration, changes*r.Interested)
	watchers.follow(delays)

	var markers, changed Cost
	if err := errors.Join(child.Call("Child.ChangeUnwatched", r.Scenario, &markers), child.Call("Child.ChangeHot", struct{}{}, &changed)); err != nil {
		return err
	}
	if r.Latency, err = collect(delays, cap(delays)); err != nil {
		return err
	}
	if err := errors.Join(child.Call("Child.Memory", struct{}{}, &full), watchers.failure()); err != nil {
		return err
	}
	r.QueueMicros = changed.Queueing.Seconds() * 1e6
	r.ChangeCPUMicros = (changed.CPU - markers.CPU).Seconds() * 1e6 / changes
	r.MarkerCPUPercent = 100 * markers.CPU.Seconds() / markers.Elapsed.Seconds()
	r.WatcherKiB = (full - empty) / 1024 / float64(r.Watchers)
	return nil
}
