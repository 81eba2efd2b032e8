package watch

import (
	"context"
	"sync/atomic"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// link is a connection that holds each message back until the test lets it pass.
type link struct {
	grpc.ClientConnInterface
	// conn is where the next stream goes.
	conn   atomic.Pointer[grpc.ClientConn]
	passes chan struct{}
	cuts   chan error
}

// pass lets one message through, and reports whether one was waiting.
func (l *link) pass() bool { return offer(l.passes, struct{}{}) }

// cut ends the stream, if there is one, and loses all that it had not delivered.
func (l *link) cut(err error) { offer(l.cuts, err) }

func offer[T any](to chan<- T, value T) bool {
	synctest.Wait()
	select {
	case to <- value:
		return true
	default:
		return false
	}
}

func (l *link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := l.conn.Load().NewStream(ctx, desc, method, options...)
	return heldStream{stream, ctx, l}, err
}

type heldStream struct {
	grpc.ClientStream
	ctx  context.Context
	link *link
}

func (s heldStream) RecvMsg(message any) error {
	received := make(chan error, 1)
	go func() { received <- s.ClientStream.RecvMsg(message) }()
	var err error
	var passes chan struct{} // Nil until there is something to pass.
	for {
		select {
		case err = <-received:
			passes = s.link.passes
		case <-passes:
			return err
		case cut := <-s.link.cuts:
			return cut
		case <-s.ctx.Done():
			return status.FromContextError(s.ctx.Err()).Err()
		}
	}
}
