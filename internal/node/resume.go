package node

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
)

// resumeUnfinished handles the requests that the previous run of the daemon left open.
// It delivers their stored results. A request with no result was interrupted: it is
// reported as failed, and never runs again. Its programs are gone by now, except for
// those in orphans.
func (n *Node) resumeUnfinished(unfinished []journal.Entry, orphans []runner.Orphan) {
	for _, e := range unfinished {
		n.dropHoldsOfUnfinished(e, orphans)
		p := &pendingResult{key: e.Key}
		if _, err := n.journal.Result(e.Key); errors.Is(err, fs.ErrNotExist) {
			head := resultOf(agents.Errorf(agents.OtherError, "%s", interruption(e.Key, orphans)))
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

// interruption returns the message for a request that the daemon's death interrupted.
func interruption(key journal.Key, orphans []runner.Orphan) string {
	const stopped = "interrupted: the node stopped before the action ended; "
	for _, o := range orphans {
		switch {
		case o.Label != string(key):
		case o.Outlive:
			return stopped + fmt.Sprintf("%s (process %d) is still running and was left to finish", o.Program, o.PID)
		default:
			return stopped + fmt.Sprintf("%s (process group %d) could not be ended, and is still running", o.Program, o.PID)
		}
	}
	return stopped + "it may have run in part, and is not run again"
}

// processesDir returns the directory that has a record of each program that the node is running.
func processesDir(cfg *config.Config) string {
	return filepath.Join(config.StateDir.Get(cfg), "processes")
}
