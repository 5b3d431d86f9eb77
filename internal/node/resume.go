package node

import (
	"errors"
	"io/fs"

	"example.org/muster/agents"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
)

// resumeUnfinished handles the requests that the previous run of the daemon left open.
// It delivers their stored results. A request with no result was interrupted: it is
// reported as failed, and never runs again.
func (n *Node) resumeUnfinished(unfinished []journal.Entry) {
	for _, e := range unfinished {
		p := &pendingResult{key: e.Key}
		if _, err := n.journal.Result(e.Key); errors.Is(err, fs.ErrNotExist) {
			const reason = "interrupted: the node stopped before the action ended; " +
				"it may have run in part, and is not run again"
			head := resultOf(agents.Errorf(agents.OtherError, reason))
			p.result = &journal.Reply{Head: head}
			n.log.Warn().Str("request", e.ID).Str("agent", e.Agent).Str("action", e.Action).Msg(head.Message)
			err := n.components.Load().audit.Write(audit.Entry{
				Event:       audit.Result,
				RequestID:   e.ID,
				RequestTime: e.Issued.Time(),
				Caller:      e.Caller,
				Agent:       e.Agent,
				Action:      e.Action,
				Via:         e.Via,
				Outcome:     string(head.Outcome),
				Status:      int(head.Status),
				Reason:      head.Message,
			})
			if err != nil {
				n.log.Error().Err(err).Msg("cannot write the audit log")
			}
		}
		if e.Route == nil || n.link == nil {
			n.markDone(e.Key)
			continue
		}
		p.route = *e.Route
		n.send(p)
	}
}
