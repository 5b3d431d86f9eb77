package client

import (
	"example.org/muster/internal/caller"
	"example.org/muster/internal/wire/protocol"
)

// ErrCannotConnect means that [Connect] could read its configuration and keys, but no broker accepted it.
var ErrCannotConnect = caller.ErrCannotConnect

// ErrDisconnected means that no broker is connected at present.
var ErrDisconnected = caller.ErrDisconnected

// ErrStockServer is the error of what needs a Muster broker, on a stock NATS server.
var ErrStockServer = caller.ErrStockServer

// IsForbidden reports whether the broker refused something because of the caller's role.
func IsForbidden(err error) bool { return protocol.IsRefusal(err, protocol.CodeForbidden) }

// IsStoreUnavailable reports whether the broker's store is starting, or lacks a majority of its cluster.
func IsStoreUnavailable(err error) bool { return protocol.IsRefusal(err, protocol.CodeNoStore) }

// Connected reports whether the client has a connection at this moment. On MCollective's middleware
// it is always true.
func (c *Client) Connected() bool {
	link, tells := c.transport.(interface{ Connected() bool })
	return !tells || link.Connected()
}
