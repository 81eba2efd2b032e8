package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// backend is a Nacos that tells a wire of each request.
type backend interface {
	name() string
	url() string
	pid() (int, error)
	// restart loses every instance, stays away until every lease has failed a beat, and returns when it first answered again.
	restart(context.Context) (time.Time, error)
	close()
}

func startBackend(ctx context.Context, simulate bool, w *wire) (backend, error) {
	if simulate {
		return startSimulator(w)
	}
	if err := nacosserver.Available(); err != nil {
		return nil, fmt.Errorf("%w; --simulator does without", err)
	}
	server, err := nacosserver.Start(ctx, nacosserver.Options{})
	if err != nil {
		return nil, err
	}
	address, parseErr := url.Parse(server.URL)
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(parseErr, listenErr); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	r := &realNacos{server: server, address: address.Host, listener: listener, wire: w}
	go r.accept()
	return r, nil
}

// realNacos is Nacos behind a relay that notes when each request arrives. The relay has one connection
// to Nacos for each of the manager's, so it pools and repeats nothing.
type realNacos struct {
	server   *nacosserver.Server
	address  string
	listener net.Listener
	wire     *wire
}

var operations = map[string]nacos.Operation{
	http.MethodPost: nacos.OpRegister, http.MethodPut: nacos.OpHeartbeat, http.MethodDelete: nacos.OpDeregister,
}

func (r *realNacos) name() string { return r.server.Name }
func (r *realNacos) url() string  { return "http://" + r.listener.Addr().String() + "/nacos" }

func (r *realNacos) close() {
	_ = errors.Join(r.listener.Close(), r.server.Close()) // The figures stand either way.
}

func (r *realNacos) accept() {
	for {
		connection, err := r.listener.Accept()
		if err != nil {
			return
		}
		go r.relay(connection)
	}
}

func (r *realNacos) relay(manager net.Conn) {
	defer manager.Close()
	server, err := net.Dial("tcp", r.address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(manager, server) // The manager learns of a failure from the closing.
		_ = manager.Close()
	}()
	for requests := bufio.NewReader(manager); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		r.wire.record(arrival{at: time.Now(), op: operations[request.Method], ip: request.URL.Query().Get("ip")})
		if request.Write(server) != nil {
			return
		}
	}
}

func (r *realNacos) pid() (int, error) {
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() && stat.Comm == "java" {
			return process.PID, nil
		}
	}
	return 0, errors.Join(errors.New("found no Java process of ours"), err)
}

func (r *realNacos) restart(ctx context.Context) (time.Time, error) {
	client, err := nacos.NewClient(nacos.Config{URL: r.server.URL, API: nacos.APIV1})
	if err != nil {
		return time.Time{}, err
	}
	defer client.Close()
	if err := errors.Join(r.server.Stop(), rig.Sleep(ctx, beatInterval)); err != nil {
		return time.Time{}, err
	}
	// Resume polls too seldom to tell the moment.
	polling, stop := context.WithCancel(ctx)
	defer stop()
	answered := make(chan time.Time, 1)
	go func() {
		for rig.Sleep(polling, 20*time.Millisecond) == nil {
			if _, err := client.Check(polling); err == nil {
				break
			}
		}
		answered <- time.Now()
	}()
	if err := r.server.Resume(ctx); err != nil {
		return time.Time{}, err
	}
	return <-answered, nil
}
