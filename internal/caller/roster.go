package caller

import (
	"context"

	"example.org/muster/internal/wire/protocol"
)

// Nodes implements [transport.Broker].
func (c *Caller) Nodes(ctx context.Context, q protocol.Query) (protocol.RosterAnswer, error) {
	return Ask(ctx, c, protocol.OpSelect, q)
}

// Forget implements [transport.Broker].
func (c *Caller) Forget(ctx context.Context, identities []string) (protocol.Forgotten, error) {
	repeated := false
	done, err := askWhile(ctx, c, protocol.OpForget, protocol.Forget{Names: identities}, func(err error) bool {
		repeated = repeated || isFailover(err)
		return isFailover(err)
	})
	if repeated {
		// An earlier attempt may have removed these nodes, with only its answer lost.
		done.Forgotten, done.Unknown = append(done.Forgotten, done.Unknown...), nil
	}
	return done, err
}
