// Command nacos-simulator serves package nacostest as a process of its own, until it is signalled.
// Once it listens, it prints its URL on one line.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "nacos-simulator:", err)
		os.Exit(1)
	}
}

func run() error {
	address := flag.String("address", "127.0.0.1", "address to listen on")
	port := flag.Int("port", 8848, "port to listen on; 0 takes a free one")
	auth := flag.Bool("auth", false, "demand the login nacos/nacos")
	flavour := flag.String("flavour", string(nacostest.Nacos251), fmt.Sprint("server to behave as, one of ", nacostest.Flavours()))
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	}
	if !slices.Contains(nacostest.Flavours(), nacostest.Flavour(*flavour)) {
		return fmt.Errorf("--flavour must be one of %v", nacostest.Flavours())
	}

	options := []nacostest.Option{nacostest.WithFlavour(nacostest.Flavour(*flavour)), nacostest.WithoutRequestLog()}
	if *auth {
		options = append(options, nacostest.WithUser("nacos", "nacos"))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := nacostest.Listen(net.JoinHostPort(*address, strconv.Itoa(*port)), options...)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Println(server.URL)
	<-ctx.Done()
	return nil
}
