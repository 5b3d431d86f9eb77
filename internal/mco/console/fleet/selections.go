package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// maxSelections is how many selections are kept.
const maxSelections = 64

// ErrNoSelection is the error for an id that [Selections] does not hold.
var ErrNoSelection = errors.New("this selection is no longer kept; tick the nodes again")

// Selections holds the latest lists of ticked nodes, which are too long for an address. It is safe
// for concurrent use.
type Selections struct{ lists cache[[]string] }

// NewSelections returns an empty store.
func NewSelections() *Selections {
	return &Selections{lists: cache[[]string]{limit: maxSelections}}
}

// Add keeps a list of nodes and returns its id. An id depends only on the nodes, so it never comes
// to mean others.
func (s *Selections) Add(nodes []string) (id string) {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	sum := sha256.Sum256([]byte(strings.Join(nodes, "\n")))
	id = hex.EncodeToString(sum[:12])
	s.lists.put(entry[[]string]{key: id, value: nodes})
	return id
}

// Nodes returns the sorted nodes of a selection, for [client.Selection.Nodes].
func (s *Selections) Nodes(id string) ([]string, error) {
	e, found := s.lists.get(id, stamp{})
	if !found || len(e.value) == 0 {
		return nil, ErrNoSelection
	}
	return slices.Clone(e.value), nil
}
