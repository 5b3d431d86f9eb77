package bus

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const paceTime = 5 * time.Millisecond

// A pacer can let messages gather in the socket, to be read many at a time.
type pacer struct {
	net.Conn
	wanted  atomic.Int32
	drained bool // By the last read.
}

func (p *pacer) Read(buf []byte) (int, error) {
	if p.drained && p.wanted.Load() > 0 {
		time.Sleep(paceTime)
	}
	n, err := p.Conn.Read(buf)
	p.drained = n < len(buf)
	return n, err
}

// Pace has the connection read every few milliseconds, and not as each message
// comes, until hurry is called. Waking for each of a fleet's replies costs as much
// as verifying it, and signatures that come together are verified together.
func (c *Conn) Pace() (hurry func()) {
	c.pace.wanted.Add(1)
	return sync.OnceFunc(func() { c.pace.wanted.Add(-1) })
}
