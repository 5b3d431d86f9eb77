package roster

import (
	"context"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// Forget removes the named nodes, except those that are connected.
func (r *Roster) Forget(ctx context.Context, names []string) (done protocol.Forgotten, err error) {
	if err := r.Store.Check(); err != nil {
		return done, err
	}
	r.awaitStart(ctx)
	if err := r.CheckLoaded(); err != nil {
		return done, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r.mu.Lock()
		n := r.nodes[name]
		connected := n != nil && len(n.sessions) > 0
		r.mu.Unlock()
		if n == nil {
			done.Unknown = append(done.Unknown, name)
			continue
		}
		if !connected {
			if err := r.records.Delete(ctx, protocol.Token(name)); err != nil {
				return done, err
			}
			connected = !r.forgetDeleted(n)
		}
		if connected {
			done.Connected = append(done.Connected, name)
		} else {
			done.Forgotten = append(done.Forgotten, name)
		}
	}
	return done, nil
}

// forgetDeleted removes a node whose record is gone, unless it came back meanwhile.
func (r *Roster) forgetDeleted(n *node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	n.stored = protocol.Digest{}
	if len(n.sessions) > 0 {
		r.markUnsaved(n)
		return false
	}
	if r.nodes[n.identity] == n {
		r.remove(n)
	}
	r.announce("forgotten", n)
	return true
}
