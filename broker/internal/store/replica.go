package store

import (
	"context"
	"fmt"
)

// Revisions returns the latest revision of each bucket, by name, as its leader
// knows it. A replica that has reached them holds every write that has returned.
func (s *Store) Revisions(ctx context.Context) (map[string]uint64, error) {
	revisions := make(map[string]uint64, len(s.streams))
	for _, st := range s.streams {
		state, err := st.state(ctx)
		if err != nil {
			return nil, fmt.Errorf("asking for the latest of the %s: %w", st.Name, err)
		}
		revisions[st.Name] = state.LastSeq
	}
	return revisions, nil
}
