// Package locks serves the named locks that callers share. A lock is a key that the
// store deletes when it has not been written for protocol.LockLease. Expiry
// therefore depends only on the clock of the store's leader.
package locks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const maxHolder = 512

type lease struct {
	// Token is the digest of the holder's token, so that a backup does not reveal
	// the token.
	Token  protocol.Digest `json:"token"`
	Holder string          `json:"holder"`
	Since  protocol.Millis `json:"since"`
}

type service struct{ leases *store.Bucket[lease] }

// Serve declares the locks' bucket, and registers their handlers.
func Serve(m *bus.Mux, s *store.Store) {
	l := service{store.Declare[lease](s, store.Spec{Name: "locks", Format: 1, MaxAge: protocol.LockLease})}
	bus.Handle(m, protocol.KindCaller, protocol.OpLock, bus.SmallQuestion, l.lock)
	bus.Handle(m, protocol.KindCaller, protocol.OpUnlock, bus.SmallQuestion, l.unlock)
}

func parse(q protocol.Lock) (key string, token protocol.Digest, err error) {
	if !protocol.ValidName(q.Name) || !protocol.ValidID(q.Token) {
		err = fmt.Errorf("%.80q is not a lock's name, or its token is not an id", q.Name)
	}
	return protocol.Token(q.Name), protocol.Sum([]byte(q.Token)), err
}

func (l service) lock(ctx context.Context, _ protocol.Peer, q protocol.Lock) (state protocol.LockState, err error) {
	key, token, err := parse(q)
	if err != nil {
		return state, err
	}
	errHeld := errors.New("held")
	err = l.leases.Modify(ctx, key, func(current *lease, exists bool) error {
		if !exists {
			*current = lease{token, fmt.Sprintf("%.*s", maxHolder, q.Holder), protocol.At(time.Now())}
		}
		state = protocol.LockState{Acquired: current.Token == token, Holder: current.Holder, Since: current.Since}
		if !state.Acquired {
			return errHeld
		}
		return nil
	})
	if errors.Is(err, errHeld) {
		err = nil
	}
	return state, err
}

func (l service) unlock(ctx context.Context, _ protocol.Peer, q protocol.Lock) (none protocol.None, err error) {
	key, token, err := parse(q)
	if err != nil {
		return none, err
	}
	for {
		e, err := l.leases.Get(ctx, key)
		if errors.Is(err, store.ErrNotFound) || err == nil && e.Value.Token != token {
			return none, nil
		} else if err != nil {
			return none, err
		}
		if err := l.leases.DeleteAt(ctx, key, e.Revision); !errors.Is(err, store.ErrConflict) {
			return none, err
		}
	}
}
