// Package routes prints the routes that the watch stream gives its clients.
package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

// timeout bounds the port-forward and the call together.
const timeout = 30 * time.Second

type options struct {
	address, serverName, certDir string
	format                       cli.Format
}

// NewCommand returns kubectl nacos routes.
func NewCommand(session *cli.Session) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:     "routes",
		Short:   "Print the routes of all clusters, as a client of the watch stream gets them",
		Example: "  kubectl nacos routes --cert-dir certs\n  kubectl nacos routes --address 127.0.0.1:8443 -o yaml",
		Args:    cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	o.format.AddFlag(cmd, cli.JSON, cli.YAML)
	cmd.Flags().StringVar(&o.certDir, "cert-dir", "", "The folder with a client's tls.crt, tls.key and ca.crt. Leave it out for a stream in plain text.")
	cmd.Flags().StringVar(&o.address, "address", "", "The watch stream's HOST:PORT. By default, a port is forwarded to the chart's Service.")
	cmd.Flags().StringVar(&o.serverName, "server-name", "", "The name in the stream's certificate. By default, that of the Service or the address.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		projections, err := o.read(ctx, session, cmd)
		if err != nil {
			return cmp.Or(cmd.Context().Err(), err)
		}
		return show(session, o.format, projections)
	}
	return cmd
}

func (o options) read(ctx context.Context, session *cli.Session, cmd *cobra.Command) (_ []*registryv1.ServiceConfigProjection, err error) {
	creds, advice := insecure.NewCredentials(), "if the stream has TLS, give --cert-dir"
	if o.certDir != "" {
		if creds, err = watch.LoadCredentials(o.certDir); err != nil {
			return nil, fmt.Errorf("--cert-dir: %w", err)
		}
		advice = "check --cert-dir and --server-name"
	}
	if o.address == "" {
		service, err := findService(ctx, session)
		if err != nil {
			return nil, err
		}
		address, stop, err := forward(ctx, cmd, service)
		if err != nil {
			return nil, err
		}
		defer stop()
		o.address, o.serverName = address, cmp.Or(o.serverName, service.Name+"."+service.Namespace+".svc")
	}

	conn, err := watch.Dial(o.address, creds, grpc.WithAuthority(o.serverName))
	if err != nil {
		return nil, fmt.Errorf("--address: %w", err)
	}
	defer conn.Close()
	client, err := watch.NewClient(conn, watch.Options{})
	if err != nil {
		return nil, err
	}
	projections, err := client.Routes(ctx)
	switch message := status.Convert(errors.Unwrap(err)).Message(); {
	case err == nil:
		return projections, nil
	case conn.GetState() == connectivity.Ready:
		return nil, fmt.Errorf("the watch stream gives no routes: %s", message)
	default:
		return nil, fmt.Errorf("cannot reach the watch stream at %s (%s): %s", o.address, advice, message)
	}
}
