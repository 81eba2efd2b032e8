package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/internal/testenv/ports"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// backend is a Nacos that tells a wire of each request.
type backend interface {
	name() string
	url() string
	pid() (int, error)
	// restart loses every instance, stays away for about that long, and returns when it first answered again.
	restart(context.Context, time.Duration) (time.Time, error)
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
	r := &realNacos{server: server, wire: w}
	if err := r.listen(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// realNacos is Nacos behind a relay that notes when each request arrives.
type realNacos struct {
	server    *nacosserver.Server
	port      int
	listeners []net.Listener
	wire      *wire
}

const (
	// grpcOffset is where a Nacos SDK looks for gRPC.
	grpcOffset = 1000
	// startTime is about how long the JVM takes.
	startTime = 15 * time.Second
)

func (r *realNacos) name() string { return r.server.Name }
func (r *realNacos) url() string  { return "http://" + loopback(r.port) + "/nacos" }

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func (r *realNacos) close() {
	for _, listener := range r.listeners {
		_ = listener.Close()
	}
	_ = r.server.Close() // The figures stand either way.
}

func (r *realNacos) listen() error {
	address, err := url.Parse(r.server.URL)
	if err != nil {
		return err
	}
	port, parseErr := strconv.Atoi(address.Port())
	if r.port, err = ports.Free(grpcOffset); err != nil || parseErr != nil {
		return errors.Join(err, parseErr)
	}
	for _, offset := range []int{0, grpcOffset} {
		listener, err := net.Listen("tcp", loopback(r.port+offset))
		if err != nil {
			return err
		}
		r.listeners = append(r.listeners, listener)
		go func() {
			for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
				go (&relay{manager: connection, wire: r.wire}).run(loopback(port+offset), offset != grpcOffset)
			}
		}()
	}
	return nil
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

func (r *realNacos) restart(ctx context.Context, outage time.Duration) (time.Time, error) {
	client, err := nacos.NewClient(nacos.Config{URL: r.server.URL, API: nacos.APIV1})
	if err != nil {
		return time.Time{}, err
	}
	defer client.Close()
	if err := errors.Join(r.server.Stop(), rig.Sleep(ctx, outage-startTime)); err != nil {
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
