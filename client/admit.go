package client

import (
	"slices"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// withheldAsUnmatched is the message of a target that Admit withheld as unmatched. The job's
// record keeps it, so that a retry leaves that target out.
const withheldAsUnmatched = "not sent: this node does not match the filter any more"

// admit returns those of the targets that the observer lets start, and gives the others their
// outcomes.
func (r *callRun) admit(targets []string) ([]string, error) {
	if r.observer.Admit == nil || r.detached() {
		return targets, nil
	}
	withheld, err := r.observer.Admit(targets)
	if err != nil {
		return nil, err
	}
	for _, given := range withheld {
		result := transport.Unanswered(given.Sender, protocol.Outcome(given.Outcome), given.Message)
		if given.Unmatched {
			result.Unmatched, result.Message = true, withheldAsUnmatched
		}
		r.handle(transport.Event{Result: &result})
	}
	return slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !r.rollout.IsRunning(target) }), nil
}
