package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

const (
	minPause = 200 * time.Millisecond
	maxPause = 30 * time.Second
	// steadyAfter is how long a stream must last to reset the backoff. Opening is not enough: two
	// watchers of one name would replace each other at full speed.
	steadyAfter = 30 * time.Second
)

// Run keeps the cache current until ctx ends, and then returns nil. It returns an error only when
// the server calls the request invalid, which trying again cannot fix.
func (c *Client) Run(ctx context.Context) error {
	if c.setRunning(true) {
		return errors.New("the watch client is running already")
	}
	defer c.setRunning(false)

	pause, resume := minPause, true
	for ctx.Err() == nil {
		attempt, cancel := context.WithCancel(ctx)
		began := time.Now()
		opened, err := c.stream(attempt, cancel, resume)
		// By the protocol, DataLoss voids the version until a new snapshot has arrived.
		resume = (resume || opened) && status.Code(err) != codes.DataLoss
		if opened && time.Since(began) >= steadyAfter {
			pause = minPause
		}
		if attempt.Err() == nil {
			err = fmt.Errorf("the watch stream ended: %w", err)
			c.setFailure(err)
			if status.Code(err) == codes.InvalidArgument {
				cancel()
				return err
			}
			if c.options.OnError != nil {
				c.options.OnError(err)
			}
			select {
			case <-attempt.Done():
			case <-time.After(pause/2 + rand.N(pause/2)):
			}
			pause = min(2*pause, maxPause)
		}
		cancel()
	}
	return nil
}

func (c *Client) setRunning(running bool) (was bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was, c.running = c.running, running
	return was
}

func (c *Client) setFailure(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// stream reads one stream to its end, and reports whether its opening arrived whole.
func (c *Client) stream(ctx context.Context, restart context.CancelFunc, resume bool) (opened bool, _ error) {
	request, filter := c.request(restart, resume)
	token := cmp.Or(request.GetLastVersion(), request.GetPartialResume().GetVersion())
	stream, err := c.service.WatchEndpoints(ctx, request)
	if err != nil {
		return false, err
	}
	var batch []*registrarv1.WatchEndpointsResponse
	for {
		event, err := stream.Recv()
		if err != nil {
			return opened, err
		}
		batch = append(batch, event)
		marker := event.GetType() == registrarv1.WatchEndpointsResponse_EVENT_TYPE_SNAPSHOT_COMPLETE
		if event.GetVersion() == "" || !opened && !marker {
			continue
		}

		var change Change
		c.mu.Lock()
		if opened {
			change = c.cache.apply(batch)
		} else {
			change = c.cache.open(token, filter, batch)
			c.failure = nil
			c.announce()
		}
		c.mu.Unlock()
		opened, batch = true, nil
		if c.options.OnChange != nil && (change.Catalog || len(change.Services) > 0) {
			c.options.OnChange(change)
		}
	}
}

// request reads the filter and arms restart in one step, so that no later change of filter is missed.
func (c *Client) request(restart context.CancelFunc, resume bool) (*registrarv1.WatchEndpointsRequest, Filter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restart = restart
	request := &registrarv1.WatchEndpointsRequest{
		ClusterName: c.options.Cluster,
		NodeName:    c.options.Node,
		Instance:    c.options.Instance,
		Filter:      c.wanted.message(),
	}
	if resume {
		c.cache.resume(request, c.wanted)
	}
	return request, c.wanted
}
