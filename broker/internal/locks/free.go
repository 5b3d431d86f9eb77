package locks

import (
	"context"
	"fmt"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// free ends some nodes' holds for an administrator. It leaves the lease and the fence alone, so
// a run that is alive keeps its lock.
func (l service) free(ctx context.Context, from protocol.Peer, q protocol.LockFree) (protocol.LockFreed, error) {
	if err := l.RequireAdmin(from); err != nil {
		return protocol.LockFreed{}, err
	}
	if !protocol.ValidName(q.Name) {
		return protocol.LockFreed{}, fmt.Errorf("%.80q is not a lock's name", q.Name)
	}
	nodes := slices.Compact(slices.Sorted(slices.Values(q.Nodes)))
	now := l.Presence(protocol.PresenceQuery{Names: nodes})
	var out protocol.LockFreed
	err := l.writer.apply(ctx, protocol.Token(q.Name), func(r *record) (bool, error) {
		r.dropExpired()
		out = protocol.LockFreed{}
		for _, node := range now.Awaited {
			if len(r.Holds[node]) > 0 && !q.Force {
				return false, &protocol.Refusal{
					Code:    protocol.CodeBusy,
					Message: node + " may be about to reconnect, because a broker has just started or was lost; try again",
				}
			}
		}
		for _, node := range nodes {
			switch {
			case len(r.Holds[node]) == 0:
			case len(now.Instances[node]) > 0 && !q.Force:
				out.Connected = append(out.Connected, node)
			default:
				delete(r.Holds, node)
				out.Freed = append(out.Freed, node)
			}
		}
		out.Holding = r.holders()
		return len(out.Freed) > 0, nil
	})
	if err != nil {
		return protocol.LockFreed{}, err // The edit may still be running, so out is not read.
	}
	if len(out.Freed) > 0 {
		l.Log.Warn().Str("lock", q.Name).Strs("nodes", out.Freed).Str("by", from.Name).Msg("freed holds on a lock")
	}
	return out, nil
}
