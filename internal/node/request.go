package node

import (
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// A request is the state of one [Incoming] request on its way through the pipeline.
type request struct {
	*evaluator
	Decoded
	in          Incoming
	received    time.Time
	verified    bool
	mayBeReplay bool // It is so old that the journal may have dropped its id.
	key         journal.Key
	persisted   bool
	active      *activeRequest // It is nil until the request is known to be new.

	// proposal is nil unless the request has one that could be read.
	proposal *proposal
	// inputsTested is true if the request reached a rule on inputs.
	inputsTested bool
	// started and limit are set once the action starts.
	started time.Time
	limit   time.Duration
	// resumed is the checkpoint of an action that an earlier run of the daemon began.
	resumed *journal.Checkpoint
	// endRestartGuard, unless nil, ends the refusal of kills that guardRestart began.
	endRestartGuard func()
	// suspended is true if the action was left for the next run, and so has no answer.
	suspended bool
	// commandAdopted is true if the action left its command running.
	commandAdopted bool
}

// persist syncs the request's id to the journal, so that it cannot run again after a
// restart.
func (r *request) persist() error {
	if r.persisted {
		return nil
	}
	if err := r.node.journal.Begin(r.journalEntry()); err != nil {
		return r.notRecorded(err)
	}
	r.persisted = true
	return nil
}

func (r *request) journalEntry() journal.Entry {
	return journal.Entry{
		Key: r.key, ID: r.ID, Caller: r.Caller, Agent: r.Agent, Action: r.Action, Via: r.Via, Run: r.Run,
		Issued: protocol.At(r.Issued), Expires: protocol.At(r.Expires), Route: r.Route, Locks: r.Locks,
	}
}

// notRecorded logs a failure of the journal, and returns the request's refusal.
func (r *request) notRecorded(err error) error {
	r.node.log.Error().Err(err).Msg("cannot record a request")
	return deniedError{"the request cannot be recorded, so it could run twice: " + err.Error()}
}

func (r *request) auditRequest() error {
	entry := r.entry(audit.Request)
	entry.Data, entry.Secrets, entry.CallReason = r.maskedInputs(), r.Secrets, r.Reason
	r.proposal.describe(&entry)
	if err := r.audit.Write(entry); err != nil {
		r.node.log.Error().Err(err).Msg("cannot write the audit log")
		return deniedError{"the request cannot be audited: " + err.Error()}
	}
	return nil
}

func (r *request) entry(event audit.Event) audit.Entry {
	entry := audit.Entry{
		Event: event, RequestID: r.ID, RequestTime: r.Issued, Caller: r.Caller, Sender: r.Sender, Run: r.Run,
		Agent: r.Agent, Action: r.Action, Via: r.Via, Unverified: !r.verified, DryRun: r.Mode == protocol.ModeCheck,
	}
	if r.verified {
		entry.Attachment = r.Attachment
	}
	if r.Mode == protocol.ModeMatch {
		entry.Agent, entry.Action = protocol.PingAgent, "match"
	}
	return entry
}

// refuse audits and answers a request that did not run.
func (r *request) refuse(err error) {
	if errors.Is(err, errIgnored) {
		return
	}
	answer := Answer{ResultHeader: resultOf(err), Unverified: !r.verified}
	entry := r.entry(audit.Refusal)
	auditOnly := is[auditOnlyError](err)
	if r.verified && !auditOnly && !r.mayBeReplay {
		entry.Data, entry.Secrets, entry.CallReason = r.maskedInputs(), r.Secrets, r.Reason
		r.proposal.describe(&entry)
		// A request that is not bound to this instance would be valid again after a
		// restart. If the journal fails, persist logs that, and the refusal keeps its
		// own reason. A detached request is given again to a node that has restarted.
		if !r.BoundToInstance || r.Detached {
			_ = r.persist()
		}
	} else {
		var allowed bool
		entry.Omitted, allowed = r.node.refusalLimiter.allow(r.received)
		if !allowed {
			return
		}
		answer.Message = fmt.Sprintf("%.*s", maxLimitedReason, answer.Message)
	}
	entry.Outcome, entry.Status, entry.Reason = string(answer.Outcome), int(answer.Status), answer.Message
	r.write(entry)
	if answer.Outcome != protocol.Skipped {
		r.node.log.Warn().
			Str("request", r.ID).
			Str("caller", r.Caller).
			Str("agent", r.Agent).
			Str("action", r.Action).
			Msg("refused: " + answer.Message)
	}
	if !auditOnly {
		if r.verified && r.Detached {
			r.dropLocks(true)
		}
		r.reply(answer)
	}
}

// finish audits and answers a request that ran.
func (r *request) finish(answer Answer) {
	entry := r.entry(audit.Result)
	entry.Outcome, entry.Status = string(answer.Outcome), int(answer.Status)
	entry.Reason = r.maskedMessage(answer.Message)
	entry.Duration = time.Since(r.received)
	r.write(entry)
	r.reply(answer)
	if r.persisted && !r.commandAdopted {
		r.node.removeCommand(r.node.command(r.key))
	}
}

// write audits something that has already happened, so a failure can only be logged.
func (r *request) write(entry audit.Entry) {
	if err := r.audit.Write(entry); err != nil {
		r.node.log.Error().Err(err).Str("request", r.ID).Str("outcome", entry.Outcome).Msg("cannot write the audit log")
	}
}

func (r *request) reply(answer Answer) {
	r.node.counters.count(answer.Outcome)
	r.node.counters.replies.Add(1)
	if r.persisted && r.Route != nil {
		answer.Key = r.key
	} else if r.persisted {
		r.node.markDone(r.key)
	}
	r.in.Reply(answer)
}

func (n *Node) markDone(key journal.Key) {
	if err := n.journal.Done(key); err != nil {
		n.log.Error().Err(err).Msg("cannot update the record of a request")
	}
}

func (r *request) answerDryRun() error {
	if err := r.auditRequest(); err != nil {
		return err
	}
	r.finish(Answer{ResultHeader: protocol.ResultHeader{Outcome: protocol.OK, Message: "would run"}})
	return nil
}
