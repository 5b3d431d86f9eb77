package bus

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/internal/base/retry"
)

// maxBacklogWait bounds a wait that lasts while data arrive, because a server could
// send data for ever.
const maxBacklogWait = time.Hour

// roundTrip pings the server, and waits for the answer for as long as the connection
// lasts. keepAlive closes a connection that is dead.
func (c *Conn) roundTrip(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxBacklogWait)
	defer cancel()
	if err := c.nc.FlushWithContext(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}

// CatchUp waits until the server has read all that was published, and until every
// message that the server then held for this connection has been handled. On a narrow
// link that can take minutes. CatchUp gives up once nothing has arrived for patience.
func (c *Conn) CatchUp(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for wait := patience; retry.Sleep(ctx, wait); {
			wait = patience - c.socket.idleTime()
			if wait <= 0 {
				cancel(fmt.Errorf("nothing came from %s for %v: %w", c.address, patience, context.DeadlineExceeded))
			}
		}
	}()
	if err := c.roundTrip(ctx); err != nil {
		return err
	}
	handled := make(chan struct{})
	if err := c.nc.Barrier(func() { close(handled) }); err != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	select {
	case <-handled:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
