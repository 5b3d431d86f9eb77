package client

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// A Summary counts the outcomes of a call. To sum up several calls, start with the zero
// value and pass each result to [Summary.Add].
type Summary struct {
	// ID identifies the call and its job.
	ID      string
	Targets int
	Counts  map[Outcome]int
	// Pending counts the targets of a detached call, or of a running job, that have no
	// result yet.
	Pending int
	// NotOK holds the results that are not ok, without their data. In the summary of a call
	// or a job, they are sorted by identity.
	NotOK []Result
	// Stopped says why the rollout ended early. It is empty if it did not.
	Stopped string
	Elapsed time.Duration
	// Push is set if the call pushed a bundle.
	Push *Pushed
}

// maxKeptMessage is the most bytes of a target's message that a summary keeps.
const maxKeptMessage = 1024

func newSummary(id string, targets int) Summary {
	return Summary{ID: id, Targets: targets, Pending: targets}
}

// Add counts a result. If no target is pending, the result is that of one more target.
func (s *Summary) Add(r Result) {
	if s.Pending > 0 {
		s.Pending--
	} else {
		s.Targets++
	}
	if s.Counts == nil {
		s.Counts = map[Outcome]int{}
	}
	s.Counts[r.Outcome]++
	if r.Outcome == OK {
		return
	}
	if len(r.Message) > maxKeptMessage {
		r.Message = strings.ToValidUTF8(r.Message[:maxKeptMessage], "") + "…"
	}
	r.Data = json.RawMessage("{}")
	s.NotOK = append(s.NotOK, r)
}

func (s *Summary) sortNotOK() {
	slices.SortFunc(s.NotOK, func(a, b Result) int { return strings.Compare(a.Sender, b.Sender) })
}

// ExitCode returns the code that mco exits with: 0 if every target is ok and nothing
// stopped early, 3 if all targets are silent or down, and otherwise 2. Unmatched and pending
// targets do not count as failures.
func (s Summary) ExitCode() int {
	notOK := 0
	for _, r := range s.NotOK {
		if !r.Unmatched {
			notOK++
		}
	}
	unreachable := s.Counts[Silent] + s.Counts[Down]
	switch {
	case notOK == 0 && s.Stopped == "":
		return 0
	case unreachable > 0 && unreachable == notOK && s.Counts[OK]+s.Pending == 0:
		return 3
	}
	return 2
}
