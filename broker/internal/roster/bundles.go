package roster

import (
	"slices"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

// Selects reports whether a node is in a collective and may match a filter, by what it has
// registered. Only the node can decide a filter with data functions, so that counts as a match.
func (r *Roster) Selects(identity, collective string, f *filter.Filter) bool {
	r.mu.Lock()
	n := r.nodes[identity]
	r.mu.Unlock()
	if n == nil {
		return false
	}
	reg := n.reg.Load()
	if reg == nil || !slices.Contains(reg.Registration.Collectives, collective) {
		return false
	}
	verdict, err := f.Match(&reg.subject)
	return err == nil && verdict != filter.No
}

// BundlesInUse returns the bundles that the nodes have declared, those of down nodes included.
func (r *Roster) BundlesInUse() map[protocol.BundleID]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	inUse := map[protocol.BundleID]bool{}
	for _, n := range r.nodes {
		if reg := n.reg.Load(); reg != nil {
			inUse[reg.Registration.Bundle.BundleID] = true
		}
	}
	return inUse
}
