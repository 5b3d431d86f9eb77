package bus

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const paceTime = 5 * time.Millisecond

// A pacer knows when the socket was last read, and can let messages gather in
// it, to be read many at a time.
type pacer struct {
	net.Conn
	opened  time.Time
	heard   atomic.Int64 // A time.Duration since opened.
	wanted  atomic.Int32
	drained bool // By the last read.
}

func (p *pacer) Read(buf []byte) (int, error) {
	if p.drained && p.wanted.Load() > 0 {
		time.Sleep(paceTime)
	}
	n, err := p.Conn.Read(buf)
	if p.drained = n < len(buf); n > 0 {
		p.heard.Store(int64(time.Since(p.opened)))
	}
	return n, err
}

func (p *pacer) quiet() time.Duration { return time.Since(p.opened) - time.Duration(p.heard.Load()) }

// Pace has the connection read every few milliseconds, and not as each message
// comes, until hurry is called. Waking for each of a fleet's replies costs as much
// as verifying it, and signatures that come together are verified together.
func (c *Conn) Pace() (hurry func()) {
	c.socket.wanted.Add(1)
	return sync.OnceFunc(func() { c.socket.wanted.Add(-1) })
}
