package bus

import (
	"context"
	"errors"
	"time"

	"example.org/muster/internal/base/retry"
)

// idleTimeout is longer than the interval between a broker's own pings, so that a node
// with only one broker normally sends none.
const idleTimeout = 15 * time.Second

var errSilent = errors.New("it stopped answering")

// keepAlive pings a server that has been idle for pingAfter, and returns errSilent if no
// data at all arrives while ping waits. It returns nil when ctx ends. It replaces the pings
// of nats.go, which are sent even on a busy connection and so load the broker of a large
// fleet.
func keepAlive(
	ctx context.Context, pingAfter time.Duration, idleTime func() time.Duration, ping func(context.Context) error,
) error {
	// A sleep that has no length can succeed although ctx has ended.
	for retry.Sleep(ctx, pingAfter-idleTime()) && ctx.Err() == nil {
		if idleTime() < pingAfter {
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
// ctx ends. If the connection's broker has hung, it returns one to another broker.
func (o *Options) monitor(ctx context.Context, c *Conn) (next *Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	pingAfter, ping := idleTimeout, c.Flush
	if f := o.newFailover(c); f != nil {
		pingAfter = f.pingAfter
		ping = func(ctx context.Context) (err error) {
			next, err = f.ping(ctx)
			if next != nil {
				cancel() // Otherwise keepAlive could ping once more, which would overwrite next.
			}
			return err
		}
	}
	if err := keepAlive(ctx, pingAfter, c.socket.idleTime, ping); err != nil {
		c.abandon(err)
	}
	return next
}

// abandon closes a connection whose server does not read.
func (c *Conn) abandon(cause error) {
	c.markLost(cause)
	c.socket.Close() // Closing the socket first stops nats.go from writing to it.
	c.nc.Close()
}
