package main

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"time"

	"google.golang.org/grpc/credentials"

	"nacos-registrar.dev/nacos-registrar/internal/watch/watchtest"
)

type certificates struct {
	serverDir string
	client    credentials.TransportCredentials
}

func newCertificates() (certificates, error) {
	dir, err := os.MkdirTemp("", "watch-bench")
	if err != nil {
		return certificates{}, err
	}
	authority := watchtest.NewAuthority()
	return certificates{dir, credentials.NewTLS(authority.Issue("watcher").ClientTLS())}, authority.Issue("server").WriteDir(dir)
}

// withChild runs use against a new Child process.
func withChild(certs certificates, use func(*rpc.Client) error) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "--serve", certs.serverDir)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	child := rpc.NewClient(pipes{out, in})
	return errors.Join(use(child), child.Close(), cmd.Wait())
}

type latency struct {
	Samples   int     `json:"samples"`
	P50Millis float64 `json:"p50Millis"`
	P99Millis float64 `json:"p99Millis"`
}

// collect waits for exactly count deliveries, so that a lost one fails the run instead of flattering it.
func collect(delays <-chan time.Duration, count int) (latency, error) {
	var samples []time.Duration
	timeout := time.After(time.Minute)
	for len(samples) < count {
		select {
		case delay := <-delays:
			samples = append(samples, delay)
		case <-timeout:
			return latency{}, fmt.Errorf("only %d of %d deliveries arrived", len(samples), count)
		}
	}
	return latency{count, percentile(samples, 50).Seconds() * 1e3, percentile(samples, 99).Seconds() * 1e3}, nil
}

func percentile(samples []time.Duration, percent int) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)*percent/100]
}
