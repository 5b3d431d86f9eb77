package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/broker/internal/store"
)

const (
	// formatVersion is that of blocks and of summaries.
	formatVersion = 1
	maxDecoded    = 1 << 30
)

var errDamaged = errors.New("it is damaged")

// A block is stored as a line of JSON followed by its entries' requests, compressed together.
type block struct {
	Version int `json:"version"`
	// Names has the targets of all the entries, sorted.
	Names   []string `json:"names,omitempty"`
	Entries []*Entry `json:"entries"`
}

// newBlock returns a block with copies of the entries, which refer to one list of names.
func newBlock(entries []*Entry) *block {
	indexes := map[string]int{}
	for _, top := range entries {
		for _, e := range top.withSteps() {
			for _, g := range e.Groups {
				for i := range g.indexes() {
					indexes[e.names[i]] = 0
				}
			}
		}
	}
	b := &block{Version: formatVersion, Names: slices.Sorted(maps.Keys(indexes))}
	for i, name := range b.Names {
		indexes[name] = i
	}
	b.Entries = b.adopt(entries, indexes)
	return b
}

func (b *block) adopt(entries []*Entry, indexes map[string]int) (copies []*Entry) {
	for _, e := range entries {
		own := *e
		own.names, own.Groups, own.RequestSize = b.Names, nil, len(e.Request)
		for _, g := range e.Groups {
			renumbered := group{Outcome: g.Outcome, Reason: g.Reason}
			for i := range g.indexes() {
				renumbered.add(indexes[e.names[i]])
			}
			own.Groups = append(own.Groups, renumbered)
		}
		own.Steps = b.adopt(e.Steps, indexes)
		copies = append(copies, &own)
	}
	return copies
}

func (b *block) encode() []byte {
	data, _ := json.Marshal(b) // Strings and numbers always encode.
	data = append(data, '\n')
	for _, top := range b.Entries {
		for _, e := range top.withSteps() {
			data = append(data, e.Request...)
		}
	}
	return data
}

// decodeBlock returns a block that shares data's memory.
func decodeBlock(data []byte) (*block, error) {
	text, requests, _ := bytes.Cut(data, []byte("\n"))
	b := new(block)
	err := json.Unmarshal(text, b)
	if err := checkVersion(b.Version, err); err != nil {
		return nil, err
	}
	for _, top := range b.Entries {
		if top == nil {
			return nil, errDamaged
		}
		for _, e := range top.withSteps() {
			if e == nil || e != top && len(e.Steps) > 0 || e.RequestSize < 0 || e.RequestSize > len(requests) ||
				slices.ContainsFunc(e.Groups, b.isBadGroup) {
				return nil, errDamaged
			}
			e.names, e.Request, requests = b.Names, requests[:e.RequestSize], requests[e.RequestSize:]
		}
	}
	return b, nil
}

// isBadGroup reports whether a group's spans are out of order, or refer to no names.
func (b *block) isBadGroup(g group) bool {
	end := 0
	for span := range slices.Chunk(g.Spans, 2) {
		if len(span) < 2 || span[0] < end || span[1] < 1 || span[1] > len(b.Names)-span[0] {
			return true
		}
		end = span[0] + span[1]
	}
	return false
}

// checkVersion returns what is wrong with a stored value that was decoded with this result.
func checkVersion(version int, decodeErr error) error {
	switch {
	case version > formatVersion:
		return fmt.Errorf("the history has version %d: %w", version, store.ErrNewerFormat)
	case decodeErr != nil:
		return fmt.Errorf("%w: %w", errDamaged, decodeErr)
	}
	return nil
}

func (h *History) unpack(compressed []byte) (*block, error) {
	data, err := h.decoder.DecodeAll(compressed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return decodeBlock(data)
}
