package protocol

import (
	"encoding/json"
	"maps"

	"example.org/muster/security"
)

// The questions about the history, which says who called what, and each target's outcome. It
// outlasts the records of the jobs, and has no replies. A peer sees the entries of the jobs that it
// may read.
const (
	// OpHistorySearch lists entries, newest first, a page at a time.
	OpHistorySearch Op[HistoryQuery, HistoryPage] = "history-search"
	// OpHistoryGet reads one entry, with the outcome of every target.
	OpHistoryGet Op[JobID, HistoryItem] = "history-get"
)

// MaxHistoryPage is the most entries of one [HistoryPage].
const MaxHistoryPage = 1000

// A HistoryQuery asks for a page of the entries that match a search. A run matches if one of its
// steps does.
type HistoryQuery struct {
	Search Search `json:"search,omitzero"`
	Limit  int    `json:"limit"`
	// Cursor is the Next of the previous page.
	Cursor string `json:"cursor,omitempty"`
	// FoldPolls leaves out polls, except that the first page has the latest calls of a few.
	FoldPolls bool `json:"fold_polls,omitempty"`
}

// A HistoryPage answers a HistoryQuery. A broker bounds its work on one page, so a page that has a
// Next may be short, or empty.
type HistoryPage struct {
	Items []HistoryItem `json:"items,omitempty"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
	// Folded is true if polls were left out.
	Folded bool `json:"folded,omitempty"`
}

// A HistoryItem is an entry of the history. Only Request is signed.
type HistoryItem struct {
	JobSummary
	Changing bool `json:"changing,omitempty"`
	// Poll is true for a call that its caller keeps repeating.
	Poll bool `json:"poll,omitempty"`
	// Request is JobOpen.Request, or for a run the envelope of its first [RunEntry].
	Request []byte `json:"request,omitempty"`
	// Results has the outcomes of the nodes that the search names, or of all for OpHistoryGet.
	Results []JobOutcome `json:"results,omitempty"`
	// Steps has a run's calls. A search gives only those that match its nodes, or that have approvals.
	Steps []HistoryItem `json:"steps,omitempty"`
}

// PeekRunStart returns what a run's first entry says, or nil if that cannot be read. Nothing in it
// can be trusted.
func PeekRunStart(envelope []byte) *RunStart {
	entry, _, _ := OpenRunEntry(envelope, func(Millis) security.Verifier { return anySigner{} })
	return entry.Start
}

type anySigner struct{}

func (anySigner) Verify(string, []byte, security.Signature) error { return nil }

// JSONInputs returns a run's inputs as JSON strings.
func (s *RunStart) JSONInputs() map[string]json.RawMessage { return withTexts(nil, s.Inputs) }

// SearchableText is the function of that name for a call. It includes the references to secrets.
func (c *Call) SearchableText() string {
	return SearchableText(withTexts(c.Inputs, c.Secrets), c.Reason)
}

func withTexts(inputs map[string]json.RawMessage, texts map[string]string) map[string]json.RawMessage {
	all := make(map[string]json.RawMessage, len(inputs)+len(texts))
	maps.Copy(all, inputs)
	for name, text := range texts {
		all[name], _ = json.Marshal(text) // Strings always encode.
	}
	return all
}
