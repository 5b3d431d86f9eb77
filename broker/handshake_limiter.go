package broker

import (
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"
)

// A turnstile lets TLS handshakes proceed a few at a time, in order. When a whole
// fleet shakes hands at once, each handshake otherwise takes as long as all of
// them together: they time out, start again, and the fleet never gets back in.
type turnstile struct {
	ready <-chan struct{}
	slots chan struct{}

	mu     sync.Mutex
	inside map[string]*time.Timer // By remote address.
}

const (
	// longestTurn frees the slot of a handshake that failed or dawdles.
	longestTurn = time.Second
	// longestLine ends before a client gives up, so that no work is wasted on one that has.
	longestLine = handshakeTime - 5*time.Second
)

// newTurnstile returns one that opens when ready is closed: before that, a fleet's
// handshakes would starve the start that they are waiting for.
func newTurnstile(ready <-chan struct{}) *turnstile {
	return &turnstile{ready: ready, slots: make(chan struct{}, 64*runtime.GOMAXPROCS(0)), inside: map[string]*time.Timer{}}
}

// before returns a configuration whose handshakes wait for their turn.
func (t *turnstile) before(plain *tls.Config) *tls.Config {
	if plain == nil {
		return nil
	}
	gated := plain.Clone()
	gated.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, t.enter(hello.Conn.RemoteAddr()) // Nil keeps this configuration.
	}
	return gated
}

func (t *turnstile) enter(remote net.Addr) error {
	late := time.NewTimer(longestLine)
	defer late.Stop()
	select {
	case <-t.ready:
	case <-late.C:
		return errors.New("the broker is still starting")
	}
	select {
	case t.slots <- struct{}{}:
	case <-late.C:
		return errors.New("too many are connecting at once")
	}
	t.leave(remote) // An earlier connection from the same port is over.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inside[remote.String()] = time.AfterFunc(longestTurn, func() { t.leave(remote) })
	return nil
}

// leave frees a connection's slot, if it still has one.
func (t *turnstile) leave(remote net.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if timer := t.inside[remote.String()]; timer != nil {
		timer.Stop()
		delete(t.inside, remote.String())
		<-t.slots
	}
}
