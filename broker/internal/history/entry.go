package history

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"example.org/muster/internal/wire/protocol"
)

// An Entry is what the history keeps of a job, or of a run with its jobs.
type Entry struct {
	protocol.JobSummary
	Changing bool `json:"changing,omitempty"`
	// Series is the same for the calls that one caller repeats unchanged.
	Series uint32 `json:"series"`
	// Poll is set by [View.Classify].
	Poll bool `json:"poll,omitempty"`
	// Open is true while the entry can change with time alone.
	Open bool `json:"open,omitempty"`
	// Hidden is true for a job whose record may be untrue, and is shown to no one.
	Hidden bool `json:"hidden,omitempty"`
	// Approved is true if Request has approvals.
	Approved bool `json:"approved,omitempty"`
	// Size is roughly the bytes of the job's record.
	Size int64 `json:"size,omitempty"`
	// Steps has the entries of a run's jobs, oldest first.
	Steps []*Entry `json:"steps,omitempty"`
	// Groups is set by SetResults.
	Groups []group `json:"groups,omitempty"`
	// Request is that of [protocol.HistoryItem]. A block keeps it after its JSON, by RequestSize.
	Request     []byte `json:"-"`
	RequestSize int    `json:"request_size,omitempty"`

	names []string // What Groups refer to. The entries of a block share it.
}

// A group is the targets that have one outcome for one reason. Spans holds pairs of a first index
// into the names and a count, so a call to a whole fleet takes a few bytes.
type group struct {
	Outcome protocol.Outcome `json:"outcome"`
	Reason  string           `json:"reason,omitempty"`
	Spans   []int            `json:"spans"`
}

// add appends an index that is above all others.
func (g *group) add(index int) {
	if n := len(g.Spans); n > 0 && g.Spans[n-2]+g.Spans[n-1] == index {
		g.Spans[n-1]++
	} else {
		g.Spans = append(g.Spans, index, 1)
	}
}

func (g *group) indexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for span := range slices.Chunk(g.Spans, 2) {
			for i := range span[1] {
				if !yield(span[0] + i) {
					return
				}
			}
		}
	}
}

func (g *group) has(index int) bool {
	for span := range slices.Chunk(g.Spans, 2) {
		if index >= span[0] && index < span[0]+span[1] {
			return true
		}
	}
	return false
}

// SetResults stores each target's outcome. An empty one means that the target is running.
func (e *Entry) SetResults(targets []string, result func(target string) (protocol.Outcome, string)) {
	const maxReason = 256
	e.names, e.Groups = slices.Sorted(slices.Values(targets)), nil
	groups := map[[2]string]int{}
	for i, name := range e.names {
		outcome, reason := result(name)
		key := [2]string{string(cmp.Or(outcome, protocol.Running)), reason[:min(len(reason), maxReason)]}
		if _, ok := groups[key]; !ok {
			groups[key] = len(e.Groups)
			e.Groups = append(e.Groups, group{Outcome: protocol.Outcome(key[0]), Reason: strings.ToValidUTF8(key[1], "")})
		}
		e.Groups[groups[key]].add(i)
	}
}

// results returns the outcomes of the targets that pass a test.
func (e *Entry) results(wanted func(node string) bool) (results []protocol.JobOutcome) {
	for _, g := range e.Groups {
		result := protocol.JobOutcome{Outcome: g.Outcome, Reason: g.Reason}
		for i := range g.indexes() {
			if wanted(e.names[i]) {
				result.Targets = append(result.Targets, e.names[i])
			}
		}
		if result.Targets != nil {
			results = append(results, result)
		}
	}
	return results
}

// withSteps returns the entry, followed by its steps.
func (e *Entry) withSteps() []*Entry { return append([]*Entry{e}, e.Steps...) }

// WithID returns those of the entry and its steps whose ids start with a prefix.
func (e *Entry) WithID(prefix string) []*Entry {
	return slices.DeleteFunc(e.withSteps(), func(e *Entry) bool { return e.Hidden || !strings.HasPrefix(e.ID, prefix) })
}

// latest returns when the entry or its last step started.
func (e *Entry) latest() protocol.Millis {
	if len(e.Steps) == 0 {
		return e.Started
	}
	return max(e.Started, e.Steps[len(e.Steps)-1].Started)
}

func (e *Entry) item() protocol.HistoryItem {
	return protocol.HistoryItem{JobSummary: e.JobSummary, Changing: e.Changing, Poll: e.Poll, Request: e.Request}
}

// Whole returns the entry with all its steps and outcomes.
func (e *Entry) Whole() protocol.HistoryItem {
	item := e.item()
	item.Results = e.results(func(string) bool { return true })
	for _, step := range e.Steps {
		if !step.Hidden {
			item.Steps = append(item.Steps, step.Whole())
		}
	}
	return item
}

// A Class is a kind of entry. Each block has one, and under pressure the lower classes go first.
type Class int

// The classes. Their numbers are stored.
const (
	ReadOnlyPolls Class = iota
	ReadOnlyCalls
	ChangingPolls
	ChangingCalls
)

func (c Class) isPoll() bool { return c == ReadOnlyPolls || c == ChangingPolls }

func (c Class) isChanging() bool { return c >= ChangingPolls }

func (e *Entry) class() Class {
	switch {
	case e.Changing && e.Poll:
		return ChangingPolls
	case e.Changing:
		return ChangingCalls
	case e.Poll:
		return ReadOnlyPolls
	}
	return ReadOnlyCalls
}

// oldestFirst orders entries by their start, and then by their ids.
func oldestFirst(a, b *Entry) int { return a.position().compare(b.position()) }
