package roster

import (
	"fmt"

	"example.org/muster/internal/wire/protocol"
)

// checkFeatures bounds the features that a node declares. The roster passes them
// on without knowing what they mean, so it needs no change for a new feature.
// The job store does: it refuses a call with a field that it does not know.
func checkFeatures(features []protocol.Feature) error {
	if len(features) > protocol.MaxFeatures {
		return fmt.Errorf("%w: it has %d features, and the limit is %d", ErrMalformed, len(features), protocol.MaxFeatures)
	}
	for _, feature := range features {
		if !protocol.ValidName(string(feature)) {
			return fmt.Errorf("%w: %.80q cannot name a feature", ErrMalformed, feature)
		}
	}
	return nil
}

// addCapabilities adds each selected node's version and features to the selection,
// whose entries are in the order of matches.
func addCapabilities(sel *protocol.RosterAnswer, matches []match) {
	for i, m := range matches {
		if m.reg != nil {
			declared := &m.reg.Registration
			sel.SetCapabilities(&sel.Nodes[i], protocol.Capabilities{
				Version: declared.Version, Features: declared.Features, AgeLimits: declared.AgeLimits,
			})
		}
	}
}
