package bus

import (
	"context"
	"errors"
	"time"

	"example.org/muster/internal/base/retry"
)

// quietTime is longer than a broker waits between its own pings, so that a node
// has no need to send any.
const quietTime = 15 * time.Second

var errSilent = errors.New("it stopped answering")

// watch pings a server that has been quiet, and returns errSilent if nothing at
// all comes while ping waits. It returns nil when ctx ends. The pings of nats.go
// go out whatever else is heard, which a large fleet's broker feels.
func watch(ctx context.Context, quiet func() time.Duration, ping func(context.Context) error) error {
	for retry.Sleep(ctx, quietTime-quiet()) {
		if quiet() < quietTime {
			continue
		}
		asked := time.Now()
		if ping(ctx) != nil && ctx.Err() == nil && quiet() >= time.Since(asked) {
			return errSilent
		}
	}
	return nil
}

// keepWatch returns when the connection is lost or ctx ends.
func (c *Conn) keepWatch(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.alive, cancel)()
	if err := watch(ctx, c.socket.idleTime, c.Flush); err != nil {
		c.lose(err)
		c.socket.Close() // So that nats.go does not try to write to it.
		c.nc.Close()
	}
}
