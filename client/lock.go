package client

import (
	"context"
	"fmt"
	"os"
	"time"

	"example.org/muster/internal/caller"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A LockedError reports that another run holds a lock.
type LockedError struct {
	Name string
	// Holder is the other run's caller, host and process, as it gave them.
	Holder string
	Since  time.Time
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("the lock %s is held by %s, since %s", e.Name, e.Holder, e.Since.UTC().Format("2006-01-02 15:04:05 UTC"))
}

// A Lock is a name that one run at a time holds, across all control hosts. It
// is renewed in the background, and expires 15 s after its holder dies.
type Lock struct {
	lost    chan struct{}
	release func()
}

// Lock takes the named lock. If another run holds it, the error is a
// *LockedError.
func (c *Client) Lock(ctx context.Context, name string) (*Lock, error) {
	broker, err := c.broker()
	if err != nil {
		return nil, err
	}
	if !protocol.ValidName(name) {
		return nil, fmt.Errorf("%.80q is not a lock's name: use letters, digits and _ . -", name)
	}
	claim := protocol.Lock{Name: name, Token: protocol.NewID(), Holder: fmt.Sprintf("%s on %s (pid %d)", c.Caller(), config.Identity.Get(c.cfg), os.Getpid())}
	asked := time.Now()
	state, err := caller.Ask(ctx, broker, protocol.OpLock, claim)
	if err != nil {
		return nil, fmt.Errorf("taking the lock %s: %w", name, err)
	}
	if !state.Acquired {
		return nil, &LockedError{Name: name, Holder: state.Holder, Since: state.Since.Time()}
	}

	held, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	l := &Lock{lost: make(chan struct{}), release: func() { stop(); <-done }}
	go func() {
		defer close(done)
		if !renew(held, broker.Link(), claim, asked) {
			c.warn(fmt.Sprintf("lost the lock %s: it could not be renewed", name))
			close(l.lost)
			<-held.Done()
		}
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		_, _ = bus.Ask(ctx, broker.Link(), protocol.OpUnlock, claim) // If this fails, the lease runs out.
	}()
	return l, nil
}

// renew keeps the lease until ctx ends, or reports that it could not. It gives
// up a second before the broker would let another run have the lock.
func renew(ctx context.Context, link *bus.Link, claim protocol.Lock, renewed time.Time) (kept bool) {
	const safe = protocol.LockLease - time.Second
	for wait := protocol.LockLease / 5; ; {
		select {
		case <-ctx.Done():
			return true
		case <-time.After(wait):
		}
		asked := time.Now()
		left := safe - asked.Sub(renewed)
		if left <= 0 {
			return false
		}
		// Not ctx: a renewal that was abandoned could overtake the release.
		attempt, cancel := context.WithTimeout(context.Background(), min(left, 3*time.Second))
		state, err := bus.Ask(attempt, link, protocol.OpLock, claim)
		cancel()
		switch {
		case err != nil:
			wait = 250 * time.Millisecond
		case !state.Acquired:
			return false
		default:
			renewed, wait = asked, protocol.LockLease/5
		}
	}
}

// Lost is closed if the lock could not be renewed, after which another run may
// take it. Pass it on as an [Observer]'s Stop.
func (l *Lock) Lost() <-chan struct{} { return l.lost }

// Release frees the lock. It may be called more than once.
func (l *Lock) Release() { l.release() }
