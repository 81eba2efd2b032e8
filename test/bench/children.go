package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// The program runs itself in two further roles, so that their CPU time is their own.
// Each ends when its standard input does.
const (
	roleVariable  = "BENCH_ROLE"
	simulatorRole = "simulator"
	floorRole     = "floor"

	// floorIP marks the floor's heartbeats.
	floorIP = "127.0.0.2"
)

type child struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
}

func startChild(role string, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self, args...)}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.output = bufio.NewScanner(output)
	return c, c.cmd.Start()
}

func (c *child) close() {
	_ = c.input.Close()
	_ = c.cmd.Wait() // It has printed any error itself.
}

// simulator is package nacostest in a child, which prints its URL and then a line for each request.
type simulator struct {
	*child
	address string
}

func startSimulator(w *wire) (*simulator, error) {
	c, err := startChild(simulatorRole)
	if err != nil {
		return nil, err
	}
	if !c.output.Scan() {
		return nil, fmt.Errorf("the simulator did not start: %w", c.cmd.Wait())
	}
	s := &simulator{child: c, address: c.output.Text()}
	go func() {
		for c.output.Scan() {
			if fields := strings.Fields(c.output.Text()); len(fields) == 3 {
				nanoseconds, _ := strconv.ParseInt(fields[0], 10, 64) // We printed it.
				w.record(arrival{at: time.Unix(0, nanoseconds), op: nacos.Operation(fields[1]), ip: fields[2]})
			}
		}
	}()
	return s, nil
}

func (s *simulator) name() string      { return "the simulator, in its own process" }
func (s *simulator) url() string       { return s.address }
func (s *simulator) pid() (int, error) { return s.cmd.Process.Pid, nil }

func (s *simulator) restart(ctx context.Context) (time.Time, error) {
	if _, err := fmt.Fprintln(s.input, "stop"); err != nil {
		return time.Time{}, err
	}
	if err := rig.Sleep(ctx, 2*beatInterval); err != nil {
		return time.Time{}, err
	}
	answered := time.Now()
	_, err := fmt.Fprintln(s.input, "restart")
	return answered, err
}

func serveSimulator() error {
	var mu sync.Mutex
	lines := bufio.NewWriterSize(os.Stdout, 1<<16)
	server, err := nacostest.Listen("127.0.0.1:0", nacostest.WithFlavour(nacostest.Nacos231), nacostest.WithoutRequestLog(),
		nacostest.WithHook(func(r nacostest.Request) {
			mu.Lock()
			defer mu.Unlock()
			fmt.Fprintln(lines, r.Time.UnixNano(), r.Op, r.IP)
		}))
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Println(server.URL)
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			mu.Lock()
			_ = lines.Flush() // With the parent gone, the input ends too.
			mu.Unlock()
		}
	}()
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		if commands.Text() == "stop" {
			server.Stop()
		} else {
			server.Restart()
		}
	}
	return nil
}

// beatBarely is the floor for a heartbeat's cost: it sends one fixed request, of about the size of a real
// beat, at an even pace, and discards the reply. Its arguments are Nacos's URL and the time between requests.
func beatBarely(args []string) error {
	gap, err := time.ParseDuration(args[1])
	if err != nil {
		return err
	}
	query := url.Values{"serviceName": {"floor"}, "ip": {floorIP}, "port": {"8080"}, "padding": {strings.Repeat("x", 480)}}
	request, err := http.NewRequest(http.MethodPut, args[0]+"/v1/ns/instance/beat?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	// One loop alone would fall behind whenever a reply takes longer than the gap.
	const loops = 8
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: loops, DisableCompression: true}}
	ended, started := make(chan error, loops+1), time.Now()
	for i := range loops {
		go func() {
			for due := started.Add(time.Duration(i) * gap); ; due = due.Add(loops * gap) {
				time.Sleep(time.Until(due))
				response, err := client.Do(request)
				if err != nil {
					ended <- err
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		}()
	}
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}
