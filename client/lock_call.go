package client

import (
	"context"
	"sync"
	"time"

	"example.org/muster/internal/wire/transport"
)

// LockAndPrepare is [Client.Lock] and then [Client.Prepare]. If only the roster is asked for the
// targets, the two questions travel together. After an error the lock is not held.
func (c *Client) LockAndPrepare(ctx context.Context, name string, req Request) (*Lock, *Plan, error) {
	preparing, stop := context.WithCancel(ctx)
	defer stop()
	var lock *Lock
	req.awaitLock = sync.OnceValue(func() (err error) {
		if lock, err = c.Lock(ctx, name); err != nil {
			stop()
		}
		return err
	})
	// A push first reads the bundles, which the lock's last holder may still be changing.
	if req.asksOnlyRoster() && !req.isPush() {
		go req.awaitLock() //nolint:errcheck // Every call returns the same error.
	} else if err := req.awaitLock(); err != nil {
		return nil, nil, err
	}
	plan, err := c.Prepare(preparing, req)
	if err := req.awaitLock(); err != nil {
		return nil, nil, err
	}
	if err != nil {
		lock.Release()
		return nil, nil, err
	}
	return lock, plan, nil
}

// selectLocked is selectNodes, and then waits for the lock if one is being taken.
func (s *Session) selectLocked(
	ctx context.Context, q transport.Query, awaitLock func() error,
) (transport.Matches, error) {
	found, err := s.selectNodes(ctx, q)
	if err != nil || awaitLock == nil {
		return found, err
	}
	selected := time.Now()
	if err := awaitLock(); err != nil {
		return found, err
	}
	if time.Since(selected) > transport.Fresh {
		return s.selectNodes(ctx, q)
	}
	return found, nil
}

// ReleaseAtEnd makes [Plan.Run] release a lock once every target has an outcome, while it closes the
// job's record. If Run returns an error, the lock is still held.
func (p *Plan) ReleaseAtEnd(lock *Lock) { p.toRelease = lock }
