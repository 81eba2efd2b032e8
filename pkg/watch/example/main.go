// Example prints the endpoints of some services, and again whenever they change.
//
//	go run ./pkg/watch/example --address 127.0.0.1:8443 --cert-dir certs shop/orders shop/payments
//
// With no service named, it follows all.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("example", flag.ExitOnError)
	address := flags.String("address", "", "The watch stream's host:port.")
	certDir := flags.String("cert-dir", "", "The folder with the client's tls.crt and tls.key, and the ca.crt that signs the server.")
	serverName := flags.String("server-name", "", "The name in the server's certificate, if it is not the host in --address.")
	plainText := flags.Bool("insecure", false, "Speak plain text.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *address == "" || *plainText == (*certDir != "") {
		return errors.New("give --address, and either --cert-dir or --insecure")
	}

	creds := insecure.NewCredentials()
	if !*plainText {
		var err error
		if creds, err = watch.LoadCredentials(*certDir); err != nil {
			return err
		}
	}
	conn, err := watch.Dial(*address, creds, grpc.WithAuthority(*serverName))
	if err != nil {
		return err
	}
	defer conn.Close()

	filter := watch.All()
	if flags.NArg() > 0 {
		filter = watch.Only(flags.Args()...)
	}
	var client *watch.Client
	client, err = watch.NewClient(conn, watch.Options{
		Filter:  filter,
		OnError: func(err error) { log.Print(err) },
		OnChange: func(change watch.Change) {
			for _, service := range change.Services {
				endpoints := client.Endpoints(service)
				fmt.Fprintf(out, "%s, endpoints: %d\n", service, len(endpoints))
				for _, e := range endpoints {
					fmt.Fprintf(out, "  %s ports %v weight %d\n", e.GetIp(), e.GetPorts(), e.GetWeight())
				}
			}
		},
	})
	if err != nil {
		return err
	}
	return client.Run(ctx)
}
