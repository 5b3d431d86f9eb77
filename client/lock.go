package client

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A LockedError reports that another run holds a lock.
type LockedError struct {
	Name string
	// Holder is the other run's caller, host and process, as that run reported them.
	Holder string
	Since  time.Time
}

func (e *LockedError) Error() string {
	since := e.Since.UTC().Format("2006-01-02 15:04:05 UTC")
	return fmt.Sprintf("the lock %s is held by %s, since %s", e.Name, e.Holder, since)
}

// A Lock is a name that one run at a time holds, across all control hosts. It
// is renewed in the background, and expires 15 s after its holder dies.
type Lock struct{ lease transport.Lease }

// Lock takes the named lock. If another run holds it, the error is a
// *LockedError.
func (c *Client) Lock(ctx context.Context, name string) (*Lock, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	if !protocol.ValidName(name) {
		return nil, fmt.Errorf("%.80q is not a lock's name: use letters, digits and _ . -", name)
	}
	lease, state, err := broker.Lock(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("taking the lock %s: %w", name, err)
	}
	if !state.Acquired {
		return nil, &LockedError{Name: name, Holder: state.Holder, Since: state.Since.Time()}
	}
	return &Lock{lease}, nil
}

// Lost returns a channel that is closed if the lock could not be renewed. Another run may
// then take the lock, so use the channel as an [Observer]'s Stop.
func (l *Lock) Lost() <-chan struct{} { return l.lease.Lost() }

// Release frees the lock. It may be called more than once.
func (l *Lock) Release() { l.lease.Release() }
