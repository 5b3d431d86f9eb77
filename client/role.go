package client

import (
	"context"
	"errors"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Role says what the brokers let a caller do. What it may do on a node is up to that node's
// policies.
type Role string

// The roles.
const (
	// Operator may read and change only its own jobs and runs.
	Operator = Role(protocol.RoleOperator)
	// Auditor is in broker.auditors. It may also read everyone's.
	Auditor = Role(protocol.RoleAuditor)
	// Administrator is in broker.admins. It may read and change everyone's.
	Administrator = Role(protocol.RoleAdministrator)
)

// MayReadAll reports whether the role may read every job, run, proposal, event and node's facts.
func (r Role) MayReadAll() bool { return protocol.Role(r).MayReadAll() }

// ErrNoRoles is the error of [Client.Role] on a broker of release 1.0.
var ErrNoRoles = transport.ErrNoRoles

// Role asks the broker for this caller's role.
func (c *Client) Role(ctx context.Context) (Role, error) {
	own, err := c.ownRole(ctx)
	return Role(own.Role), err
}

func (c *Client) ownRole(ctx context.Context) (protocol.CallerRole, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return protocol.CallerRole{}, err
	}
	return broker.Role(ctx)
}

// refuseAuditor fails if the caller can read what another owns only because it is an auditor.
func (c *Client) refuseAuditor(ctx context.Context, what, owner string) error {
	own, err := c.ownRole(ctx)
	switch {
	case errors.Is(err, ErrNoRoles):
		return nil // Such a broker has no auditors.
	case err == nil && own.Role == protocol.RoleAuditor && own.Name != owner:
		return protocol.ReadOnlyRefusal(own.Name, what, owner)
	}
	return err
}
