package broker

import (
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"
)

// A handshakeLimiter limits concurrent TLS handshakes, and queues the rest in
// order. Without it, when a whole fleet connects at once, the handshakes share the
// CPU and all time out together. The nodes then retry, and the fleet never
// reconnects.
type handshakeLimiter struct {
	gate  *startGate
	slots chan struct{}

	mu     sync.Mutex
	active map[string]*time.Timer // By remote address.
}

const (
	// slotTimeout frees the slot of a handshake that failed or is slow.
	slotTimeout = time.Second
	// queueTimeout is shorter than a client's timeout, so that no handshake starts
	// for a client that has given up.
	queueTimeout = handshakeTimeout - 5*time.Second
)

// newHandshakeLimiter returns a limiter that blocks all handshakes until gate is
// open, so that they do not slow down the broker's start.
func newHandshakeLimiter(gate *startGate) *handshakeLimiter {
	return &handshakeLimiter{
		gate:   gate,
		slots:  make(chan struct{}, 64*runtime.GOMAXPROCS(0)),
		active: map[string]*time.Timer{},
	}
}

// wrap returns a copy of base whose handshakes first wait for a slot.
func (l *handshakeLimiter) wrap(base *tls.Config) *tls.Config {
	if base == nil {
		return nil
	}
	limited := base.Clone()
	limited.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, l.acquire(hello.Conn.RemoteAddr()) // Nil keeps this configuration.
	}
	return limited
}

// acquire waits for a slot, for at most queueTimeout.
func (l *handshakeLimiter) acquire(remote net.Addr) error {
	timeout := time.NewTimer(queueTimeout)
	defer timeout.Stop()
	if err := l.gate.wait(timeout.C); err != nil {
		return err
	}
	select {
	case l.slots <- struct{}{}:
	case <-timeout.C:
		return errors.New("too many are connecting at once")
	}
	l.release(remote) // Any earlier connection from the same port has ended.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active[remote.String()] = time.AfterFunc(slotTimeout, func() { l.release(remote) })
	return nil
}

// release frees a connection's slot, if it still has one.
func (l *handshakeLimiter) release(remote net.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if timer := l.active[remote.String()]; timer != nil {
		timer.Stop()
		delete(l.active, remote.String())
		<-l.slots
	}
}
