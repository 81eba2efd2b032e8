package registrar_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

var (
	orders = nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: "orders", Cluster: "DEFAULT"}

	registration = registrar.Registration{
		Target: registrar.ReleaseTarget{Name: "orders", ReleaseID: "r42"},
		Instance: registrar.Instance{
			ID:        "orders-0",
			Ready:     true,
			Weight:    1,
			Endpoints: []registrar.Endpoint{{PortName: "http", Address: "127.0.0.7", Port: 8080, Protocol: registrar.TCP}},
		},
	}
)

// newRegistrar reaches a simulator. For a real server, give its URL and no transport.
func newRegistrar(server *nacostest.Server) *nacos.Registrar {
	client, err := nacos.NewClient(nacos.Config{URL: server.URL, Transport: server.Transport()})
	check(err)
	made, err := nacos.NewRegistrar(client, nacos.Options{
		Service:  orders,
		PortName: "http",
		Timings:  nacos.Timings{HeartbeatInterval: 50 * time.Millisecond},
	})
	check(err)
	return made
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, server := context.Background(), nacostest.New()

	lease, err := newRegistrar(server).Register(ctx, registration)
	check(err)
	fmt.Println("listed:", len(server.Instances(orders)))

	check(lease.Close(ctx))
	fmt.Println("listed:", len(server.Instances(orders)))
	fmt.Println(lease.Err())
	// Output:
	// listed: 1
	// listed: 0
	// closed: the lease was closed
}

// A lease that fails stays ended. The program stops serving, or decides to register again.
func ExampleInstanceLease() {
	server := nacostest.New()
	lease, err := newRegistrar(server).Register(context.Background(), registration)
	check(err)

	server.Restart()
	<-lease.Done()
	fmt.Println("unavailable:", errors.Is(lease.Err(), registrar.ErrUnavailable))
	// Output:
	// unavailable: true
}

// One process hands an instance to the next, and consumers see nothing.
func ExampleResumer() {
	ctx, server := context.Background(), nacostest.New()
	old, err := newRegistrar(server).Register(ctx, registration)
	check(err)
	check(old.(registrar.Releaser).Release(ctx))

	successor := newRegistrar(server)
	defer successor.Close()
	_, err = successor.Resume(ctx, registration)
	check(err)
	fmt.Println("listed:", len(server.Instances(orders)))
	fmt.Println("writes:", len(server.Requests(nacos.OpRegister, nacos.OpDeregister)))
	// Output:
	// listed: 1
	// writes: 1
}

func ExampleCause() {
	server := nacostest.New(nacostest.WithUser("nacos", "secret"))
	_, err := newRegistrar(server).Register(context.Background(), registration)
	fmt.Println(errors.Is(err, registrar.ErrUnauthorized))
	fmt.Println(registrar.Cause(err))
	// Output:
	// true
	// Nacos requires a login: give a username and password
}
