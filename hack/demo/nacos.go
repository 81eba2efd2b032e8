package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/internal/testenv/nacosserver"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

// orders is where the sample registration lists.
var orders = nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}

// registry is the demo's Nacos, whichever it is.
type registry struct {
	url         string
	credentials nacos.Credentials
	consumer    *nacos.Client
	// crash and restart are nil for a server that is not ours to stop.
	crash   func() error
	restart func(context.Context) error
	stop    func() error
}

func startNacos(ctx context.Context) (*registry, error) {
	r, err := chooseNacos(ctx)
	if err != nil {
		return nil, err
	}
	if r.consumer, err = nacos.NewClient(nacos.Config{URL: r.url, Credentials: r.credentials}); err != nil {
		return nil, errors.Join(err, r.stop())
	}
	return r, nil
}

func chooseNacos(ctx context.Context) (*registry, error) {
	chosen := os.Getenv("NACOS_URL") != "" || os.Getenv("R_NACOS") == "1"
	if err := nacosserver.Available(); err != nil && !chosen {
		return simulate(err)
	}
	var output testenv.Output
	done := progress("Starting a real Nacos (a first run downloads it)")
	server, err := nacosserver.FromEnvWith(ctx, nacosserver.Options{Log: &output})
	if done(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, output.String())
	}
	fmt.Printf("Nacos: %s, at %s\n", server.Name, server.URL)
	r := &registry{url: server.URL, credentials: server.Credentials, stop: server.Close}
	if !server.External {
		r.crash, r.restart = server.Stop, server.Resume
	}
	return r, nil
}

func simulate(why error) (*registry, error) {
	simulator, err := nacostest.Listen("127.0.0.1:0", nacostest.WithoutRequestLog())
	if err != nil {
		return nil, err
	}
	fmt.Printf("Nacos: a SIMULATOR, at %s. A real one cannot run here: %v.\n", simulator.URL, why)
	return &registry{
		url:     simulator.URL,
		crash:   func() error { simulator.Stop(); return nil },
		restart: func(context.Context) error { simulator.Restart(); return nil },
		stop:    func() error { simulator.Close(); return nil },
	}, nil
}

func (r *registry) close() error {
	r.consumer.Close()
	return r.stop()
}
