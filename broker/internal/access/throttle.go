package access

import (
	"errors"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/time/rate"
)

// These limit how often one address may fail to log in as one user.
const (
	failuresPerSecond = 1
	failureBurst      = 20
	maxThrottled      = 10_000
)

var errThrottled = errors.New("too many failed attempts from this address; try again shortly")

// A throttle slows down the guessing of passwords and tokens. Only failures count,
// so a fleet behind one address can log in or join at any rate.
type throttle struct {
	mu       sync.Mutex
	limiters map[throttleKey]*rate.Limiter
}

type throttleKey struct {
	network netip.Prefix
	user    string
}

func newThrottle() *throttle { return &throttle{limiters: map[throttleKey]*rate.Limiter{}} }

// try runs check, unless remote has failed too often as user.
func (t *throttle) try(remote net.Addr, user string, check func() error) error {
	key := throttleKey{user: user}
	if tcp, ok := remote.(*net.TCPAddr); ok {
		addr := tcp.AddrPort().Addr().Unmap()
		key.network, _ = addr.Prefix(min(addr.BitLen(), 64)) // One IPv6 host has a whole /64.
	}
	t.mu.Lock()
	limiter := t.limiters[key]
	t.mu.Unlock()
	if limiter != nil && limiter.Tokens() < 1 {
		return errThrottled
	}
	err := check()
	if err == nil {
		return nil
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	limiter = t.limiters[key]
	if limiter == nil {
		if len(t.limiters) >= maxThrottled {
			for evicted := range t.limiters {
				delete(t.limiters, evicted)
				break
			}
		}
		limiter = rate.NewLimiter(failuresPerSecond, failureBurst)
		t.limiters[key] = limiter
	}
	// Parallel guesses can overdraw the limiter. The resulting lockout is capped at
	// a minute.
	if limiter.Tokens() > -60*failuresPerSecond {
		limiter.Reserve()
	}
	return err
}
