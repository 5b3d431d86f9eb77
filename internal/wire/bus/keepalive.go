package bus

import (
	"context"
	"errors"
	"time"

	"example.org/muster/internal/base/retry"
)

// idleTimeout is longer than the interval between a broker's own pings, so that a node
// normally sends none.
const idleTimeout = 15 * time.Second

var errSilent = errors.New("it stopped answering")

// keepAlive pings a server that has been idle, and returns errSilent if no data at all
// arrives while ping waits. It returns nil when ctx ends. It replaces the pings of
// nats.go, which are sent even on a busy connection and so load the broker of a large
// fleet.
func keepAlive(ctx context.Context, idleTime func() time.Duration, ping func(context.Context) error) error {
	for retry.Sleep(ctx, idleTimeout-idleTime()) {
		if idleTime() < idleTimeout {
			continue
		}
		pingedAt := time.Now()
		if ping(ctx) != nil && ctx.Err() == nil && idleTime() >= time.Since(pingedAt) {
			return errSilent
		}
	}
	return nil
}

// monitor runs keepAlive on the connection. It returns when the connection is lost or
// ctx ends.
func (c *Conn) monitor(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	if err := keepAlive(ctx, c.socket.idleTime, c.Flush); err != nil {
		c.markLost(err)
		c.socket.Close() // Closing the socket first stops nats.go from writing to it.
		c.nc.Close()
	}
}
