package bus

import (
	"net"
	"sync/atomic"
	"time"
)

// A server's pings wait behind whatever else it has for a connection, so a peer that
// reads a long backlog cannot answer them in time. A server sends no pings to a peer
// that it hears from. A connection therefore speaks up when it has read backlogSize
// bytes and has written nothing for backlogSilence.
const (
	backlogSize    = 16 << 10
	backlogSilence = 5 * time.Second
)

// An activityConn is a connection that records when it last received and sent data.
type activityConn struct {
	net.Conn
	opened time.Time
	// These are each a time.Duration since opened, so that they follow the monotonic clock.
	lastRead, lastWrite atomic.Int64
	readSinceWrite      atomic.Int64
	// speakUp, once set, is called in a goroutine of its own to send something.
	speakUp atomic.Pointer[func()]
}

func (c *activityConn) Read(buf []byte) (int, error) {
	n, err := c.Conn.Read(buf)
	if n == 0 {
		return n, err
	}
	now := time.Since(c.opened)
	c.lastRead.Store(int64(now))
	read := c.readSinceWrite.Add(int64(n))
	if read >= backlogSize && now-time.Duration(c.lastWrite.Load()) >= backlogSilence {
		c.noteWrite()
		if speakUp := c.speakUp.Load(); speakUp != nil {
			go (*speakUp)()
		}
	}
	return n, err
}

func (c *activityConn) Write(data []byte) (int, error) {
	c.noteWrite()
	return c.Conn.Write(data)
}

func (c *activityConn) noteWrite() {
	c.lastWrite.Store(int64(time.Since(c.opened)))
	c.readSinceWrite.Store(0)
}

// idleTime returns how long ago the connection last received data.
func (c *activityConn) idleTime() time.Duration {
	return time.Since(c.opened) - time.Duration(c.lastRead.Load())
}
