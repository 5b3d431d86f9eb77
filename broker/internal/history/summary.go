package history

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"example.org/muster/internal/wire/protocol"
)

// The kinds of term.
const (
	nodeTerm    = "node"
	ownerTerm   = "owner"
	callerTerm  = "caller"
	actionTerm  = "action"
	outcomeTerm = "outcome"
)

// A summary describes a block, and names its present version. It is not changed once it is made.
type summary struct {
	Version int    `json:"version"`
	Block   string `json:"block"`
	Class   Class  `json:"class"`
	// Size is the bytes that the block takes in the store, and RawSize those before compression.
	Size    int `json:"size"`
	RawSize int `json:"raw_size"`
	// Latest is when the last entry or step started.
	Latest protocol.Millis `json:"latest"`
	Rows   []row           `json:"rows"`
	// Shares divides the block's size among the owners of its entries.
	Shares []share `json:"shares"`
	// Steps has the short ids of the entries' steps, and Open the ids of the open entries and steps.
	Steps []uint32 `json:"steps,omitempty"`
	Open  []string `json:"open,omitempty"`
	// Nodes is a Bloom filter of the targets, and Terms one of the other terms. In memory they are
	// kept in nodes and terms instead.
	Nodes []byte `json:"nodes"`
	Terms []byte `json:"terms"`

	name         string
	revision     uint64
	ownSize      int
	first, last  protocol.Millis // When the oldest and the newest entry started.
	series       []uint32        // Each one of a block of polls, once.
	nodes, terms bloom
	counted      atomic.Pointer[[]countRow] // It is nil until [View.Count] has read the block.
}

// A row is the part of an entry that a broker keeps in memory.
type row struct {
	ID      uint32          `json:"i"`
	Series  uint32          `json:"s"`
	Started protocol.Millis `json:"t"`
	// KiB is the size of the job's record, or of those of a run and its jobs.
	KiB uint32 `json:"k,omitempty"`
	// Silent is true if a target may still send its result.
	Silent bool `json:"q,omitempty"`
}

// A rowKey identifies an entry among the rows.
type rowKey struct {
	id      uint32
	started protocol.Millis
}

func (r row) key() rowKey { return rowKey{r.ID, r.Started} }

func (e *Entry) key() rowKey { return rowKey{shortID(e.ID), e.Started} }

func (s *summary) key() string { return s.name + "." + s.Block + ".block" }

// shortID returns the number that the first 8 digits of an id spell.
func shortID(id string) uint32 {
	low, _, _ := shortIDRange(id)
	return low
}

// shortIDRange returns the least and the greatest short id that a prefix of an id allows.
func shortIDRange(prefix string) (low, high uint32, ok bool) {
	digits := min(len(prefix), 8)
	n, err := strconv.ParseUint(prefix[:digits], 16, 32)
	free := 4 * (8 - digits)
	return uint32(n << free), uint32((n+1)<<free - 1), err == nil
}

func (s *summary) hasID(low, high uint32) bool {
	return slices.ContainsFunc(s.Rows, func(r row) bool { return low <= r.ID && r.ID <= high }) ||
		slices.ContainsFunc(s.Steps, func(id uint32) bool { return low <= id && id <= high })
}

// summarise returns the summary of a block, without its sizes.
func summarise(b *block, class Class) *summary {
	s := &summary{Version: formatVersion, Block: protocol.NewID()[:16], Class: class}
	var nodes, terms []term
	for _, name := range b.Names {
		nodes = append(nodes, termsOf(nodeTerm, protocol.NodeSpellings(name)...)...)
	}
	for _, top := range b.Entries {
		r := row{ID: shortID(top.ID), Series: top.Series, Started: top.Started}
		var size int64
		for _, e := range top.withSteps() {
			size += e.Size
			r.Silent = r.Silent || e.Outcomes[protocol.Silent] > 0
			terms = append(terms, e.terms()...)
			if e != top {
				s.Steps = append(s.Steps, shortID(e.ID))
			}
			if e.Open {
				s.Open = append(s.Open, e.ID)
			}
		}
		r.KiB = uint32(min(size>>10, math.MaxUint32))
		s.Rows, s.Latest = append(s.Rows, r), max(s.Latest, top.latest())
	}
	s.Nodes, s.Terms, s.Shares = encodeBloom(nodes), encodeBloom(terms), sharesOf(b)
	return s
}

func (e *Entry) terms() []term {
	return slices.Concat(
		termsOf(ownerTerm, e.Owner),
		termsOf(callerTerm, protocol.CallerSpellings(e.Caller)...),
		termsOf(actionTerm, protocol.ActionSpellings(e.Agent, e.Action)...),
		termsOf(outcomeTerm, e.outcomes()...),
	)
}

// outcomes returns the outcomes that some target has.
func (e *Entry) outcomes() (outcomes []protocol.Outcome) {
	running := e.Targets
	for outcome, n := range e.Outcomes {
		running -= n
		if n > 0 {
			outcomes = append(outcomes, outcome)
		}
	}
	if running > 0 || e.Run != nil && e.Run.State == protocol.RunRunning {
		outcomes = append(outcomes, protocol.Running)
	}
	return outcomes
}

func decodeSummary(name string, revision uint64, data []byte) (*summary, error) {
	s := &summary{name: name, revision: revision, ownSize: len(data), first: math.MaxInt64}
	err := json.Unmarshal(data, s)
	if err := checkVersion(s.Version, err); err != nil {
		return nil, fmt.Errorf("reading %s.summary of the stored history: %w", name, err)
	}
	s.nodes, s.terms, s.Nodes, s.Terms = newBloom(s.Nodes), newBloom(s.Terms), nil, nil
	s.Rows, s.Shares = slices.Clone(s.Rows), slices.Clone(s.Shares) // Decoding leaves spare capacity.
	for _, r := range s.Rows {
		s.first, s.last = min(s.first, r.Started), max(s.last, r.Started)
		if s.Class.isPoll() && !slices.Contains(s.series, r.Series) {
			s.series = append(s.series, r.Series)
		}
	}
	return s, nil
}
