package watch

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"nacos-registrar.dev/nacos-registrar/internal/routes"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// configReplies encodes the table's listing once for each change, since every client polls for all of it.
type configReplies struct {
	table *routes.Table

	mu               sync.Mutex
	listing, encoded *registrarv1.ListAllConfigResponse
}

func (c *configReplies) current() (*registrarv1.ListAllConfigResponse, error) {
	if c.table == nil {
		return &registrarv1.ListAllConfigResponse{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	listing, err := c.table.List()
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if listing != c.listing {
		wire, err := proto.Marshal(listing)
		if err != nil {
			return nil, status.Errorf(codes.Internal, "encoding the routes: %v", err)
		}
		// A message's unknown fields are copied to the wire as they are.
		c.listing, c.encoded = listing, &registrarv1.ListAllConfigResponse{}
		c.encoded.ProtoReflect().SetUnknown(wire)
	}
	return c.encoded, nil
}
