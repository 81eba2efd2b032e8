package watch

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

// maxRoutesBytes is the server's own limit. The routes of many clusters can pass gRPC's default of 4 MiB.
const maxRoutesBytes = 64 << 20

// Routes asks the server for the routes of every cluster: one projection for each service and origin, in
// that order. It needs no [Client.Run], and ignores the filter. An empty result means that there are no
// routes. After an error, keep those that you have: a server that lacks some answers Unavailable.
func (c *Client) Routes(ctx context.Context) ([]*registryv1.ServiceConfigProjection, error) {
	response, err := c.service.ListAllConfig(ctx, &registrarv1.ListAllConfigRequest{}, grpc.MaxCallRecvMsgSize(maxRoutesBytes))
	if err != nil {
		return nil, fmt.Errorf("listing routes: %w", err)
	}
	return response.GetProjections(), nil
}
