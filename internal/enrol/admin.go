package enrol

import (
	"context"

	"example.org/muster/internal/caller"
	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// An Admin manages join tokens and certificates. It connects to a broker on first use.
type Admin struct {
	cfg  *config.Config
	user trust.Options

	conn    *caller.Caller
	connErr error
	changed bool
}

// NewAdmin returns an Admin, which the caller must close. user.Warn must be set.
func NewAdmin(cfg *config.Config, user trust.Options) *Admin { return &Admin{cfg: cfg, user: user} }

// Close closes the connection, if there is one.
func (a *Admin) Close() {
	if a.conn != nil {
		a.conn.Close()
	}
}

func ask[Q, A any](ctx context.Context, a *Admin, op protocol.Op[Q, A], question Q) (answer A, err error) {
	if a.conn == nil && a.connErr == nil {
		a.conn, a.connErr = caller.Connect(ctx, a.cfg, a.user)
	}
	if a.connErr != nil {
		return answer, a.connErr
	}
	return caller.Ask(ctx, a.conn, op, question)
}

// change is ask for a question that changes the broker's store.
func change[Q, A any](ctx context.Context, a *Admin, op protocol.Op[Q, A], question Q) (A, error) {
	answer, err := ask(ctx, a, op, question)
	a.changed = a.changed || err == nil
	return answer, err
}

// Changed reports whether the broker has made a change for this Admin.
func (a *Admin) Changed() bool { return a.changed }
