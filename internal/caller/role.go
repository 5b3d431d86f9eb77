package caller

import (
	"context"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Role implements [transport.Broker].
func (c *Caller) Role(ctx context.Context) (protocol.CallerRole, error) {
	role, err := Ask(ctx, c, protocol.OpRole, struct{}{})
	if protocol.IsRefusal(err, protocol.CodeForbidden) {
		err = transport.ErrNoRoles
	}
	return role, err
}

// Holders implements [transport.Broker].
func (c *Caller) Holders(ctx context.Context) ([]protocol.Holder, error) {
	return Ask(ctx, c, protocol.OpCertList, protocol.CertQuery{})
}
