package caller

import (
	"context"

	"example.org/muster/internal/wire/protocol"
)

// Nodes implements [transport.Broker].
func (c *Caller) Nodes(ctx context.Context, q protocol.Query) ([]protocol.Entry, error) {
	found, err := Ask(ctx, c, protocol.OpSelect, q)
	return found.Nodes, err
}

// Forget implements [transport.Broker]. If a broker forgets a node and fails before it
// answers, the next broker reports that node as unknown.
func (c *Caller) Forget(ctx context.Context, identities []string) (protocol.Forgotten, error) {
	return Ask(ctx, c, protocol.OpForget, protocol.Forget{Names: identities})
}
