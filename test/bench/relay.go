package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

var operations = map[string]nacos.Operation{
	http.MethodPost: nacos.OpRegister, http.MethodPut: nacos.OpHeartbeat, http.MethodDelete: nacos.OpDeregister,
}

// relay joins one connection of the manager to one of its own to Nacos, so it pools and repeats nothing.
type relay struct {
	manager net.Conn
	wire    *wire
	// registering is true while a registration waits for its reply.
	registering atomic.Bool
}

// run ends with either connection, whose closing tells the other side of a failure.
func (r *relay) run(address string, isHTTP bool) {
	defer r.manager.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(r, server)
		_ = r.manager.Close()
	}()
	if isHTTP {
		r.forwardRequests(server)
	} else {
		_, _ = io.Copy(server, r.manager)
	}
}

// Write passes on a part of a reply.
func (r *relay) Write(part []byte) (int, error) {
	if r.registering.Swap(false) {
		r.wire.answer(time.Now())
	}
	return r.manager.Write(part)
}

// forwardRequests reads each request's form too, since the peers send their parameters there.
func (r *relay) forwardRequests(server io.Writer) {
	var read bytes.Buffer
	for requests := bufio.NewReader(io.TeeReader(r.manager, &read)); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		op := operations[request.Method]
		r.wire.record(arrival{at: time.Now(), op: op, ip: request.FormValue("ip")})
		r.registering.Store(op == nacos.OpRegister)
		_ = request.Body.Close()
		if _, err := read.WriteTo(server); err != nil {
			return
		}
	}
}
