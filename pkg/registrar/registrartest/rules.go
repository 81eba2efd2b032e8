package registrartest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const first, second, third = "127.0.9.1", "127.0.9.2", "127.0.9.3"

var rules = []struct {
	name  string
	check func(*scene)
}{
	{"a lease lists its instance until it is closed", listsUntilClosed},
	{"bad input is refused before any request", refusesBadInput},
	{"a context bounds the registration and not the lease", contextBoundsRegistration},
	{"a failed registration is not repeated", failedRegistration},
	{"a forbidden heartbeat ends the lease", failedHeartbeat(Forbid)},
	{"a throttled heartbeat ends the lease", failedHeartbeat(Throttle)},
	{"a broken connection ends the lease", failedHeartbeat(Disconnect)},
	{"a malformed acknowledgement ends the lease", failedHeartbeat(Garble)},
	{"a lost instance ends the lease", lostInstance},
	{"a deregistration waits for the heartbeat in flight", closeWaitsForBeat},
	{"a failed deregistration is not repeated", failedDeregistration},
	{"closing the registrar closes every lease", registrarClosesAll},
	{"a handover neither registers nor deregisters", handover},
	{"a withdrawal is one deregistration", withdrawal},
}

var kindOf = map[Fault]error{
	Forbid:     registrar.ErrUnauthorized,
	Throttle:   registrar.ErrUnavailable,
	Disconnect: registrar.ErrUnavailable,
	Garble:     registrar.ErrInvalid,
}

func listsUntilClosed(s *scene) {
	began, given := time.Now(), registration(first)
	lease, err := s.registrar.Register(s.Context(), given)
	s.succeeds("Register", err)
	given.Instance.Metadata["lane"], given.Instance.Endpoints[1].Address = "changed later", second
	s.awaitBeats(3)
	if beats, most := s.tap.Count(Heartbeat), int(time.Since(began)/s.Interval)+1; beats > most {
		s.Fatalf("the adapter sent %d heartbeats in the time for %d", beats, most)
	}
	listing := s.awaitListed(first)[0]
	if listing.ID != given.Instance.ID || listing.Port != 9 || listing.Weight != 2.5 || listing.Metadata["lane"] != "blue" {
		s.Fatalf("the registry lists %+v, which is not what was registered", listing)
	}
	if strings.Contains(fmt.Sprint(listing), "secret-") {
		s.Fatalf("the release target was published: %+v", listing)
	}
	s.alive(lease)

	results := make(chan error)
	for range 4 {
		go func() { results <- lease.Close(s.Context()) }()
	}
	s.succeeds("Close", errors.Join(<-results, <-results, <-results, <-results))
	s.awaitEnd(lease, registrar.ErrClosed)
	s.staysSilent()
	s.succeeds("closing the registrar", s.registrar.Close())
	s.sent(Register, 1)
	s.sent(Deregister, 1)
	s.awaitListed()
}

func refusesBadInput(s *scene) {
	for what, spoil := range map[string]func(*registrar.Registration){
		"no target name":       func(r *registrar.Registration) { r.Target.Name = "" },
		"no release ID":        func(r *registrar.Registration) { r.Target.ReleaseID = "" },
		"an upper-case digest": func(r *registrar.Registration) { r.Target.Digest = strings.Repeat("A", 64) },
		"no instance ID":       func(r *registrar.Registration) { r.Instance.ID = "" },
		"an unready instance":  func(r *registrar.Registration) { r.Instance.Ready = false },
		"a negative weight":    func(r *registrar.Registration) { r.Instance.Weight = -1 },
		"a weight of NaN":      func(r *registrar.Registration) { r.Instance.Weight = math.NaN() },
		"no endpoint":          func(r *registrar.Registration) { r.Instance.Endpoints = nil },
		"two endpoints":        func(r *registrar.Registration) { r.Instance.Endpoints[0].PortName = PortName },
		"a host name":          func(r *registrar.Registration) { r.Instance.Endpoints[1].Address = "localhost" },
		"an uncanonical IPv6":  func(r *registrar.Registration) { r.Instance.Endpoints[1].Address = "0:0:0:0:0:0:0:1" },
		"port 0":               func(r *registrar.Registration) { r.Instance.Endpoints[1].Port = 0 },
		"UDP":                  func(r *registrar.Registration) { r.Instance.Endpoints[1].Protocol = "UDP" },
	} {
		bad := registration(first)
		spoil(&bad)
		_, err := s.registrar.Register(s.Context(), bad)
		s.fails("Register with "+what, err, registrar.ErrInvalid)
	}
	s.sent(Register, 0)
}

func contextBoundsRegistration(s *scene) {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	lease, err := s.registrar.Register(ctx, registration(first))
	s.succeeds("Register", err)
	cancel()
	_, err = s.registrar.Register(ctx, registration(second))
	s.fails("Register with an ended context", err, registrar.ErrCanceled)
	s.awaitBeats(2)
	s.alive(lease)
	s.sent(Register, 1)
}

func failedRegistration(s *scene) {
	for fault, kind := range kindOf {
		s.tap.FailNext(Register, fault)
		lease, err := s.registrar.Register(s.Context(), registration(first))
		s.fails("Register with the fault "+string(fault), err, kind)
		if lease != nil {
			s.Fatal("a failed registration returned a lease")
		}
	}
	s.staysSilent()
	s.sent(Register, len(kindOf))
	s.sent(Heartbeat, 0)
}

func failedHeartbeat(fault Fault) func(*scene) {
	return func(s *scene) {
		lease := s.register(first)
		s.awaitBeats(2)
		s.tap.FailNext(Heartbeat, fault)
		s.awaitEnd(lease, kindOf[fault])
		latched := lease.Err()
		if strings.Contains(latched.Error(), "text-of-the-reply") {
			s.Fatalf("the error quotes the reply: %v", latched)
		}
		s.staysSilent()
		s.sent(Deregister, 0)

		s.succeeds("Close", errors.Join(lease.Close(s.Context()), lease.Close(s.Context())))
		s.sent(Register, 1)
		s.sent(Deregister, 1)
		if !errors.Is(lease.Err(), latched) {
			s.Fatalf("Err changed from %v to %v", latched, lease.Err())
		}
		s.awaitListed()
	}
}

func lostInstance(s *scene) {
	if s.Evict == nil {
		s.Skip("this registry's heartbeats cannot notice a lost instance")
	}
	lease := s.register(first)
	s.awaitListed(first)
	s.awaitBeats(2)
	s.succeeds("Evict", s.Evict(s.Context(), registration(first).Instance.Endpoints[1]))
	s.awaitEnd(lease, registrar.ErrInstanceGone)
	s.staysSilent()
	s.succeeds("Close", lease.Close(s.Context()))
	s.sent(Register, 1)
	if s.NeverExpires {
		s.sent(Deregister, 1)
	} else {
		s.sent(Deregister, 0)
	}
	s.awaitListed()
}

func closeWaitsForBeat(s *scene) {
	lease := s.register(first)
	passed := s.tap.HoldHeartbeats()
	s.eventually("a heartbeat", func() bool { return s.tap.Count(Heartbeat) > passed })
	closed := make(chan error, 1)
	go func() { closed <- lease.Close(s.Context()) }()
	s.staysSilent()
	s.sent(Deregister, 0)
	s.tap.Heal()
	s.succeeds("Close", <-closed)
	s.sent(Heartbeat, passed+1)
	s.sent(Deregister, 1)
}

func failedDeregistration(s *scene) {
	lease := s.register(first)
	s.tap.FailNext(Deregister, Disconnect)
	s.fails("Close", lease.Close(s.Context()), registrar.ErrUnavailable)
	_, _ = lease.Close(s.Context()), s.registrar.Close() // Only what they send matters.
	s.awaitEnd(lease, registrar.ErrClosed)
	s.staysSilent()
	s.sent(Deregister, 1)
	s.tidy(first)
}

func registrarClosesAll(s *scene) {
	leases := []registrar.InstanceLease{s.register(first), s.register(second), s.register(third)}
	s.tap.FailNext(Deregister, Forbid)
	s.fails("Close", s.registrar.Close(), registrar.ErrUnauthorized)
	for _, lease := range leases {
		s.awaitEnd(lease, registrar.ErrClosed)
	}
	_ = s.registrar.Close() // Only what it sends matters.
	_, err := s.registrar.Register(s.Context(), registration(first))
	s.fails("Register after Close", err, registrar.ErrClosed)
	s.staysSilent()
	s.sent(Register, len(leases))
	s.sent(Deregister, len(leases))
	s.tidy(first, second, third)
}

func handover(s *scene) {
	if !s.registrar.Capabilities().Handover {
		s.Skip("the adapter does not advertise handover")
	}
	old := s.register(first)
	s.awaitListed(first)
	s.release(old)
	s.awaitEnd(old, registrar.ErrClosed)
	s.succeeds("Close after Release", errors.Join(old.Close(s.Context()), s.registrar.Close()))
	s.staysSilent()

	successor, ok := s.newRegistrar().(registrar.Resumer)
	if !ok {
		s.Fatal("the adapter advertises handover, and is no Resumer")
	}
	resumed, err := successor.Resume(s.Context(), registration(first))
	s.succeeds("Resume", err)
	s.awaitBeats(3)
	s.alive(resumed)
	s.awaitListed(first)
	s.sent(Register, 1)
	s.sent(Deregister, 0)
	s.succeeds("Close", resumed.Close(s.Context()))
	s.awaitListed()

	if s.Evict != nil {
		absent, err := successor.Resume(s.Context(), registration(second))
		s.succeeds("Resume", err)
		s.awaitEnd(absent, registrar.ErrInstanceGone)
	}
}

func withdrawal(s *scene) {
	if !s.registrar.Capabilities().Withdrawal {
		s.Skip("the adapter does not advertise withdrawal")
	}
	orphan := s.register(first)
	s.register(second)
	s.awaitListed(first, second)
	if s.registrar.Capabilities().Handover {
		s.release(orphan)
	}
	successor, ok := s.newRegistrar().(registrar.Withdrawer)
	if !ok {
		s.Fatal("the adapter advertises withdrawal, and is no Withdrawer")
	}
	s.succeeds("Withdraw", successor.Withdraw(s.Context(), registration(first)))
	s.sent(Deregister, 1)
	s.awaitListed(second)
	s.succeeds("Withdraw of an absent instance", successor.Withdraw(s.Context(), registration(first)))
}

func (s *scene) release(lease registrar.InstanceLease) {
	s.Helper()
	releaser, ok := lease.(registrar.Releaser)
	if !ok {
		s.Fatal("the adapter advertises handover, and its lease is no Releaser")
	}
	s.succeeds("Release", releaser.Release(s.Context()))
}

// tidy removes what a failed deregistration left, since the registry may be a real one that is used again.
func (s *scene) tidy(addresses ...string) {
	s.Helper()
	if withdrawer, ok := s.newRegistrar().(registrar.Withdrawer); ok && s.registrar.Capabilities().Withdrawal {
		for _, address := range addresses {
			s.succeeds("Withdraw", withdrawer.Withdraw(s.Context(), registration(address)))
		}
	}
}
