package testenv

import (
	"testing"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// StartSimulator returns a simulated Nacos that answers until the test ends, and keeps its port until the
// cluster stops. The test's objects outlive it, so a controller goes on calling that port: were it free,
// another test's simulator could get it, and those requests with it.
func (c *Cluster) StartSimulator(tb testing.TB, options ...nacostest.Option) *nacostest.Server {
	tb.Helper()
	simulator, err := nacostest.Listen("127.0.0.1:0", options...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(simulator.Stop)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.simulators = append(c.simulators, simulator)
	return simulator
}

func (c *Cluster) closeSimulators() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, simulator := range c.simulators {
		simulator.Close()
	}
	c.simulators = nil
}
