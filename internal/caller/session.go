package caller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A session is a [transport.Session]. The caller's key signs one grant for it, and a
// temporary key, the delegate, signs each request.
type session struct {
	*Caller
	scope transport.Scope

	mu       sync.Mutex
	delegate *protocol.Delegate
}

const grantLife = 24 * time.Hour

// delegation returns a key that may dispatch the scope's actions for the time
// given, signing a grant if there is none yet or it would run out.
func (s *session) delegation(ctx context.Context, need time.Duration) (*protocol.Delegate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.delegate != nil && time.Until(s.delegate.Grant.Expires.Time()) >= need {
		return s.delegate, nil
	}
	del, err := s.grant(ctx, protocol.Grant{Actions: s.scope.Actions}, grantLife+need)
	if err == nil {
		s.delegate = del
	}
	return del, err
}

func (s *session) grant(ctx context.Context, g protocol.Grant, life time.Duration) (*protocol.Delegate, error) {
	now := time.Now()
	g.Issued, g.Expires = protocol.At(now), protocol.At(now.Add(life))
	return protocol.Delegation(ctx, s.provider, g)
}

// delegateFor returns the delegate that signs a call's dispatches. It returns nil if there
// is only one dispatch, which the caller's own key then signs.
func (s *session) delegateFor(
	ctx context.Context, o *transport.CallSpec, req protocol.Request,
) (*protocol.Delegate, error) {
	need := max(o.Lifetime, o.TTL)
	if o.Call.Mode == protocol.ModeMatch {
		return s.delegation(ctx, need)
	}
	if action := o.Call.Agent + " " + o.Call.Action; !slices.Contains(s.scope.Actions, action) {
		return nil, fmt.Errorf("this session was not opened for %s", action)
	}
	s.mu.Lock()
	signed := s.delegate != nil
	s.mu.Unlock()
	switch {
	case signed || !s.scope.Once:
		return s.delegation(ctx, need)
	case o.Batched || o.Call.Detached:
		return s.grant(ctx, protocol.Grant{Calls: []protocol.Digest{protocol.Sum(req.Call)}}, need)
	}
	return nil, nil
}
