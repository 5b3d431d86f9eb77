package bus

import (
	"net"
	"sync/atomic"
	"time"
)

// An activityConn is a connection that records when it last received data.
type activityConn struct {
	net.Conn
	opened   time.Time
	lastRead atomic.Int64 // A time.Duration since opened, so that it follows the monotonic clock.
}

func (c *activityConn) Read(buf []byte) (int, error) {
	n, err := c.Conn.Read(buf)
	if n > 0 {
		c.lastRead.Store(int64(time.Since(c.opened)))
	}
	return n, err
}

// idleTime returns how long ago the connection last received data.
func (c *activityConn) idleTime() time.Duration {
	return time.Since(c.opened) - time.Duration(c.lastRead.Load())
}
