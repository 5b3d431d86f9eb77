package client

import (
	"context"
	"sync"

	"example.org/muster/internal/base/inflight"
	"example.org/muster/internal/wire/transport"
)

// A Session makes many calls under one signature of the caller. That helps when the key is
// on a hardware token that needs a touch. It is safe for concurrent use.
type Session struct {
	client    *Client
	transport transport.Session
	run       string // The id of the run that the session is for, if any.
	// readAhead bounds the parts that all of the session's copies from nodes hold. See readBudget.
	readAhead     inflight.Budget
	makeReadAhead sync.Once
}

// Session returns a session for the given actions, each written "AGENT ACTION". On the
// first call, the caller signs a grant that lets a temporary key in this process call
// those actions. A grant lasts a day, or as long as a call needs, and is then signed
// again.
func (c *Client) Session(actions ...string) *Session {
	return &Session{client: c, transport: c.transport.Begin(transport.Scope{Actions: actions})}
}

// Call is like [Client.Call].
func (s *Session) Call(ctx context.Context, req Request, obs Observer) (Summary, error) {
	plan, err := s.Prepare(ctx, req)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(ctx, obs)
}
