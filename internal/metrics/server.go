package metrics

import (
	"errors"
	"sync"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// The outcomes of a request.
const (
	success      = "success"
	unauthorized = "unauthorized"
	invalid      = "invalid"
	canceled     = "canceled"
	unavailable  = "unavailable"
)

// declared holds each [Server] whose counters exist.
var declared sync.Map

// Server observes the requests to the NacosServer of that name.
type Server string

// Request implements [nacos.Observer].
func (s Server) Request(operation nacos.Operation, took time.Duration, err error) {
	if _, known := declared.Load(s); !known {
		s.declare()
	}
	requests.WithLabelValues(string(s), string(operation), outcome(err)).Inc()
	requestDuration.WithLabelValues(string(s), string(operation)).Observe(took.Seconds())
}

// HeartbeatLate implements [nacos.Observer].
func (Server) HeartbeatLate(by time.Duration) { heartbeatLateness.Observe(by.Seconds()) }

// declare starts the server's counters at zero, without which rate() would miss their first rise: the
// very burst that an outage causes. A server is probed before anything else is sent to it.
func (s Server) declare() {
	name := string(s)
	for _, operation := range []nacos.Operation{
		nacos.OpProbe, nacos.OpLogin, nacos.OpRegister, nacos.OpHeartbeat, nacos.OpDeregister, nacos.OpList,
		nacos.OpMark, nacos.OpReadConfiguration, nacos.OpWriteConfiguration,
	} {
		for _, result := range []string{success, unauthorized, invalid, canceled, unavailable} {
			requests.WithLabelValues(name, string(operation), result)
		}
		requestDuration.WithLabelValues(name, string(operation))
	}
	for _, reason := range append(v1alpha1.TerminatedReasons(), Deregistered) {
		LeaseEnds.WithLabelValues(name, reason)
	}
	OrphansRemoved.WithLabelValues(name)
	declared.Store(s, struct{}{})
}

func outcome(err error) string {
	switch {
	case err == nil:
		return success
	case errors.Is(err, registrar.ErrUnauthorized):
		return unauthorized
	case errors.Is(err, registrar.ErrInvalid):
		return invalid
	case errors.Is(err, registrar.ErrCanceled), errors.Is(err, registrar.ErrClosed):
		return canceled
	default:
		return unavailable
	}
}
