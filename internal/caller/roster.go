package caller

import (
	"context"
	"slices"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

// Nodes implements [transport.Broker]. It asks again while the broker has yet to fetch the
// registration of a connected node, which might not match.
func (c *Caller) Nodes(ctx context.Context, q protocol.Query) (protocol.RosterAnswer, error) {
	isUnfetched := func(e protocol.Entry) bool { return e.Awaited && e.Instance != "" }
	for wait := (returnWait{}); ; {
		found, err := Ask(ctx, c, protocol.OpSelect, q)
		if err != nil || !slices.ContainsFunc(found.Nodes, isUnfetched) || !wait.continues(found.Returned) {
			return found, err
		}
		if !retry.Sleep(ctx, returnPoll) {
			return found, ctx.Err()
		}
	}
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
