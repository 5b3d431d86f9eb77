package transport

import (
	"errors"

	"example.org/muster/internal/wire/protocol"
)

// ErrNoHistory is the error from a broker that keeps no history.
var ErrNoHistory = errors.New("the broker runs an earlier release, which cannot search its jobs; upgrade the brokers")

// A HistoryPage is a [protocol.HistoryPage] whose requests have been read.
type HistoryPage struct {
	Entries []HistoryEntry
	Next    string
	Folded  bool
}

// A HistoryEntry is an entry of the broker's history, with what its request says.
type HistoryEntry struct {
	Item protocol.HistoryItem
	// Call is set for a job, and Start for a run, unless the request cannot be read. They are
	// verified if Problem is nil.
	Call    *protocol.Call
	Start   *protocol.RunStart
	Problem error
	// RunID is the run that the job is part of, if any.
	RunID string
	// UnverifiedApprovers is that of [Job].
	UnverifiedApprovers []string
	Steps               []HistoryEntry
}
