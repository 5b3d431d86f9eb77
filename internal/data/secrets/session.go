package secrets

import (
	"context"
	"time"
)

// A token is the result of a login.
type token struct {
	value    string
	lifetime time.Duration
}

// A session keeps a profile's token between look-ups. It has no timer: a token
// is replaced when it is next needed.
type session struct {
	lock chan struct{} // Held while reading or replacing the fields below.

	owner   string
	value   string
	renewAt time.Time
}

func newSession() *session { return &session{lock: make(chan struct{}, 1)} }

// token returns the cached token. It logs in again if that token is about to expire,
// equals refused, or belongs to another owner, which identifies a login at a server.
// Concurrent callers share one login.
func (s *session) token(
	ctx context.Context, owner, refused string, login func(context.Context) (token, error),
) (value string, fresh bool, err error) {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return "", false, context.Cause(ctx)
	}
	began := time.Now()
	if s.owner == owner && s.value != refused && began.Before(s.renewAt) {
		return s.value, false, nil
	}
	t, err := login(ctx)
	if err != nil {
		return "", false, err
	}
	s.owner, s.value, s.renewAt = owner, t.value, began.Add(t.lifetime/100*85)
	return t.value, true, nil
}
