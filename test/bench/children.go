package main

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"
)

// The program runs itself in further roles, so that their CPU time is their own.
const (
	roleVariable  = "BENCH_ROLE"
	simulatorRole = "simulator"
	floorRole     = "floor"
	watcherRole   = "watcher"

	// floorIP marks the floor's heartbeats.
	floorIP = "127.0.0.2"
)

func inRole(role string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd, nil
}

// child ends when its standard input does.
type child struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
}

func startChild(role string, args ...string) (*child, error) {
	cmd, err := inRole(role, args...)
	if err != nil {
		return nil, err
	}
	cmd.Stderr = os.Stderr
	c := &child{cmd: cmd}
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
