//go:build unix

package nacos_test

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// fleet leases at the default interval make 2,000 heartbeats a second.
const fleet, beatsPerSecond = 10_000, 2000

// BenchmarkHeartbeat compares the CPU time of a heartbeat with that of a bare net/http loop that sends
// the same request at the same rate. The server is another process. Run it with -benchtime 20000x.
func BenchmarkHeartbeat(b *testing.B) {
	url := simulatorProcess(b)
	beats := &beatCounter{}
	r := rig{TB: b, client: newClient(b, nacos.Config{URL: url, Observer: beats})}
	with := r.registrar(nacos.Options{})
	leases := make([]*nacos.Lease, fleet)
	for n := range leases {
		lease, err := with.Register(b.Context(), pod(n))
		must(b, err)
		leases[n] = lease.(*nacos.Lease)
	}
	time.Sleep(5 * time.Second) // Until the rate is steady.
	b.Run("leases", func(b *testing.B) { measureCPU(b, &beats.Int64) })
	for _, lease := range leases {
		must(b, lease.Err())
		must(b, lease.Release(b.Context()))
	}

	sample := newRig(b, nobody)
	sample.register(nacos.Options{}, 0)
	stop := bareLoop(b, url+"/v1/ns/instance/beat?"+sample.Requests(nacos.OpRegister)[0].Query.Encode(), &beats.Int64)
	defer stop()
	b.Run("bare", func(b *testing.B) { measureCPU(b, &beats.Int64) })
}

type beatCounter struct{ atomic.Int64 }

func (c *beatCounter) HeartbeatLate(time.Duration) {}

func (c *beatCounter) Request(op nacos.Operation, _ time.Duration, _ error) {
	if op == nacos.OpHeartbeat {
		c.Add(1)
	}
}

func measureCPU(b *testing.B, beats *atomic.Int64) {
	cpu := func() int64 {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	firstBeat, firstCPU := beats.Load(), cpu()
	for beats.Load()-firstBeat < int64(b.N) {
		time.Sleep(100 * time.Millisecond)
	}
	b.ReportMetric(float64(cpu()-firstCPU)/float64(beats.Load()-firstBeat), "cpu-ns/beat")
}

// bareLoop paces itself by the clock, since a ticker drops ticks at this rate.
func bareLoop(b *testing.B, url string, beats *atomic.Int64) (stop func()) {
	client := &http.Client{Transport: &http.Transport{}}
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for due := time.Now(); !stopped.Load(); due = due.Add(time.Second / beatsPerSecond) {
			time.Sleep(time.Until(due))
			beats.Add(1)
			request, _ := http.NewRequest(http.MethodPut, url, nil) // The adapter has used this URL.
			response, err := client.Do(request)
			if err != nil {
				b.Error(err)
				continue
			}
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
	})
	return func() {
		stopped.Store(true)
		running.Wait()
		client.CloseIdleConnections()
	}
}

func simulatorProcess(b *testing.B) (url string) {
	program := filepath.Join(b.TempDir(), "nacos-simulator")
	if output, err := exec.Command("go", "build", "-o", program, "../../hack/nacos-simulator").CombinedOutput(); err != nil {
		b.Fatalf("build the simulator: %v\n%s", err, output)
	}
	simulator := exec.Command(program, "--port", "0")
	output, err := simulator.StdoutPipe()
	must(b, err)
	must(b, simulator.Start())
	b.Cleanup(func() {
		must(b, simulator.Process.Signal(syscall.SIGTERM))
		must(b, simulator.Wait())
	})
	url, err = bufio.NewReader(output).ReadString('\n')
	must(b, err)
	return strings.TrimSpace(url)
}

// BenchmarkLeaseMemory reports the live heap of an idle lease with a registrar of its own and both marks.
func BenchmarkLeaseMemory(b *testing.B) {
	r := newRig(b, nobody, nacostest.WithoutRequestLog())
	options := nacos.Options{
		Service: orders, Installation: "0b9a3c52-7e14-4d6f-8a21-5c3e9f7d1b40",
		Timings: nacos.Timings{HeartbeatInterval: 170 * time.Second, HeartbeatTimeout: 3 * time.Minute, DeleteTimeout: 3 * time.Minute},
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var perLease float64
	for b.Loop() {
		leases, before := make([]*nacos.Lease, fleet), heap()
		for n := range leases {
			with, err := nacos.NewRegistrar(r.client, options)
			must(b, err)
			lease, err := with.Resume(b.Context(), pod(n))
			must(b, err)
			leases[n] = lease.(*nacos.Lease)
		}
		perLease = max(perLease, (heap()-before)/fleet)
		for _, lease := range leases {
			must(b, lease.Release(b.Context()))
		}
	}
	b.ReportMetric(perLease, "B/lease")
}

func BenchmarkValidate(b *testing.B) {
	options, registration := nacos.Options{Service: orders, Installation: "installation"}, pod(1)
	b.ReportAllocs()
	for b.Loop() {
		must(b, nacos.Validate(options, registration))
	}
}
