package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"net/rpc"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/internal/watch"
	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
)

const (
	// window is one marker interval, in which every watcher is due one marker.
	window = 5 * time.Second
	// changes is how many are spread over a window.
	changes = 500
	// seenKey is the metadata that tells watchers when the server was handed a change.
	seenKey = "seen"
)

// Child is the server's process. The parent calls its methods over its standard input and output.
type Child struct {
	certDir string
	server  *watch.Server
	routes  *routes.Table
}

// Cost is what a window of changes cost the server.
type Cost struct {
	CPU, Elapsed time.Duration
	// Queueing is the median time for which a change held the informer's goroutine.
	Queueing time.Duration
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// serveCommands returns when the parent closes the pipe, or dies.
func serveCommands(certDir string) {
	if err := rpc.Register(&Child{certDir: certDir, routes: &routes.Table{}}); err != nil {
		log.Fatal(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}

func serviceOf(i int) string { return fmt.Sprintf("service-%03d", i%services) }

func registrationOf(i int, service string) *v1alpha1.InstanceRegistration {
	ip := netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
	r := watchtest.Registration(fmt.Sprintf("%s-7d4b9c6f5-%05x", service, i), service, ip.String()+":8080")
	r.Status.Instance.Metadata = map[string]string{"version": "1.4.0", "lane": "blue"}
	return r
}

// Start serves a scenario's endpoints, and gives the address.
func (c *Child) Start(s Scenario, address *string) (err error) {
	// Twice the places, because a resuming watcher may come before its last stream has been cleared away.
	if c.server, err = watch.NewServer(logr.Discard(), "bench", watch.Options{CertDir: c.certDir, MaxWatchers: 2 * s.Watchers, Routes: c.routes}); err != nil {
		return err
	}
	for i := range s.Endpoints {
		c.server.Set(registrationOf(i, serviceOf(i)))
	}
	c.server.Set(registrationOf(s.Endpoints, "unwatched"))
	c.server.MarkSynced()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	*address = listener.Addr().String()
	go func() { log.Fatal(c.server.Serve(context.Background(), listener)) }()
	return nil
}

// Memory gives the bytes of heap and stacks in use after a collection.
func (*Child) Memory(_ struct{}, bytes *float64) error { //nolint:unparam // net/rpc demands the result.
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*bytes = float64(stats.HeapInuse + stats.StackInuse)
	return nil
}

// CPU gives the processor time that the process has used.
func (*Child) CPU(_ struct{}, used *time.Duration) error {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	*used = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return err
}

// ChangeUnwatched keeps every watcher's version behind for a window, which costs only markers.
func (c *Child) ChangeUnwatched(s Scenario, cost *Cost) (err error) {
	*cost, err = c.change(50, func(int) *v1alpha1.InstanceRegistration { return registrationOf(s.Endpoints, "unwatched") })
	return err
}

// ChangeHot edits the hot services' endpoints in turn for a window.
func (c *Child) ChangeHot(_ struct{}, cost *Cost) (err error) {
	*cost, err = c.change(changes, func(n int) *v1alpha1.InstanceRegistration {
		i := n/hotServices*services + n%hotServices
		return registrationOf(i, serviceOf(i))
	})
	return err
}

func (c *Child) change(count int, pick func(int) *v1alpha1.InstanceRegistration) (Cost, error) {
	var before, after time.Duration
	if err := c.CPU(struct{}{}, &before); err != nil {
		return Cost{}, err
	}
	var queueing []time.Duration
	began := time.Now()
	pace(window, count, func(n int) {
		r := pick(n)
		seen := time.Now()
		r.Status.Instance.Metadata[seenKey] = strconv.FormatInt(seen.UnixNano(), 10)
		c.server.Set(r)
		queueing = append(queueing, time.Since(seen))
	})
	err := c.CPU(struct{}{}, &after)
	return Cost{CPU: after - before, Elapsed: time.Since(began), Queueing: percentile(queueing, 50)}, err
}

// pace spreads count steps evenly over a period, and never waits for their effects.
func pace(period time.Duration, count int, step func(int)) {
	began := time.Now()
	for n := range count {
		step(n)
		time.Sleep(time.Until(began.Add(period * time.Duration(n+1) / time.Duration(count))))
	}
}
