//go:build chaos && linux

package chaos_test

import (
	"net"
	"sync"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A link carries one host's connections to the brokers, and can be cut or stalled.
type link struct {
	flow sync.RWMutex // It is locked while the link is stalled.

	mu    sync.Mutex
	conns map[net.Conn]bool
	cut   bool
}

// forward returns a loopback port that leads to address.
func (l *link) forward(t *testing.T, address string) (port int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fleettest.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				near.Close()
				continue
			}
			go l.relay(near, far)
			go l.relay(far, near)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func (l *link) relay(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	l.mu.Lock()
	if l.conns == nil {
		l.conns = map[net.Conn]bool{}
	}
	l.conns[from] = true
	open := !l.cut
	l.mu.Unlock()
	for buf := make([]byte, 16<<10); open; {
		n, err := from.Read(buf)
		l.flow.RLock()
		_, failed := to.Write(buf[:n])
		l.flow.RUnlock()
		open = err == nil && failed == nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, from)
}

// setCut drops the link's connections and refuses new ones, or accepts connections again.
func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	if cut {
		for conn := range l.conns {
			conn.Close()
		}
	}
}
