package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// A request is one arrival on its way through the pipeline.
type request struct {
	*view
	Order
	in         Arrival
	received   time.Time
	verified   bool
	stale      bool // So old that it may be a replay.
	key        journal.Key
	remembered bool
}

// remember syncs the request's id to disk.
func (r *request) remember() error {
	if r.remembered {
		return nil
	}
	err := r.node.journal.Begin(journal.Entry{
		Key: r.key, ID: r.ID, Caller: r.Caller, Agent: r.Agent, Action: r.Action, Via: r.Via,
		Issued: protocol.At(r.Issued), Expires: protocol.At(r.Expires), Route: r.Route,
	})
	if err != nil {
		r.node.log.Error().Err(err).Msg("cannot record a request")
		return denial{"the request cannot be recorded, so it could run twice: " + err.Error()}
	}
	r.remembered = true
	return nil
}

func (r *request) auditRequest() error {
	entry := r.entry(audit.Request)
	entry.Data, entry.Secrets = r.maskedInputs(), r.Secrets
	if err := r.audit.Write(entry); err != nil {
		r.node.log.Error().Err(err).Msg("cannot write the audit log")
		return denial{"the request cannot be audited: " + err.Error()}
	}
	return nil
}

func (r *request) entry(event audit.Event) audit.Entry {
	entry := audit.Entry{
		Event: event, RequestID: r.ID, RequestTime: r.Issued, Caller: r.Caller, Sender: r.Sender,
		Agent: r.Agent, Action: r.Action, Via: r.Via, Unverified: !r.verified, DryRun: r.Mode == protocol.ModeCheck,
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
	answer := Answer{Result: resultOf(err), Unverified: !r.verified}
	entry, quiet := r.entry(audit.Refusal), is[unanswered](err)
	if r.verified && !quiet && !r.stale {
		entry.Data, entry.Secrets = r.maskedInputs(), r.Secrets
		// An unbound request would be good again after a restart. Should the
		// journal fail, that is logged, and the refusal keeps its own reason.
		if !r.Bound {
			_ = r.remember()
		}
	} else {
		var heeded bool
		if entry.Omitted, heeded = r.node.noise.admit(r.received); !heeded {
			return
		}
		answer.Message = fmt.Sprintf("%.*s", maxNoiseReason, answer.Message)
	}
	entry.Outcome, entry.Status, entry.Reason = string(answer.Outcome), int(answer.Status), answer.Message
	r.write(entry)
	if answer.Outcome != protocol.Skipped {
		r.node.log.Warn().Str("request", r.ID).Str("caller", r.Caller).Str("agent", r.Agent).Str("action", r.Action).Msg("refused: " + answer.Message)
	}
	if !quiet {
		r.reply(answer)
	}
}

// finish audits and answers a request that ran.
func (r *request) finish(answer Answer) {
	entry := r.entry(audit.Result)
	entry.Outcome, entry.Status, entry.Reason = string(answer.Outcome), int(answer.Status), r.maskedMessage(answer.Message)
	entry.Duration = time.Since(r.received)
	r.write(entry)
	r.reply(answer)
}

// write audits what has already happened, and so cannot be stopped.
func (r *request) write(entry audit.Entry) {
	if err := r.audit.Write(entry); err != nil {
		r.node.log.Error().Err(err).Str("request", r.ID).Str("outcome", entry.Outcome).Msg("cannot write the audit log")
	}
}

func (r *request) reply(answer Answer) {
	r.node.counters.count(answer.Outcome)
	r.node.counters.replies.Add(1)
	if r.remembered && r.Route != nil {
		answer.Key = r.key
	} else if r.remembered {
		r.node.markDone(r.key)
	}
	r.in.Reply(answer)
}

func (n *Node) markDone(key journal.Key) {
	if err := n.journal.Done(key); err != nil {
		n.log.Error().Err(err).Msg("cannot update the record of a request")
	}
}

// resultOf says what an error from the pipeline or an action means to a caller.
func resultOf(err error) protocol.Result {
	if err == nil {
		return protocol.Result{Outcome: protocol.OK}
	}
	result := protocol.Result{Outcome: protocol.Failed, Status: agents.Failed, Message: clip(err.Error())}
	if e, ok := errors.AsType[*agents.Error](err); ok && e.Status != agents.OK {
		result.Status = e.Status
	}
	switch {
	case is[denial](err), is[unanswered](err):
		result.Outcome = protocol.Denied
	case is[mismatch](err):
		result.Outcome, result.Status = protocol.Skipped, agents.OtherError
	case is[untimely](err):
		result.Status, result.Clock = agents.OtherError, protocol.At(time.Now())
	}
	return result
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func clip(message string) string {
	const more = "…"
	if len(message) > protocol.MaxMessage {
		return strings.ToValidUTF8(message[:protocol.MaxMessage-len(more)], "") + more
	}
	return message
}

// answerDiscovery answers a ping or a question about the filter. Neither is
// subject to policy.
func (r *request) answerDiscovery() (err error) {
	if err := r.auditRequest(); err != nil {
		return err
	}
	data := fmt.Appendf(nil, `{"pong":%d}`, time.Now().Unix())
	if r.Mode == protocol.ModeMatch {
		if data, err = r.describe(); err != nil {
			return err
		}
	}
	r.finish(Answer{Result: resultOf(nil), Data: data})
	return nil
}

func (r *request) describe() ([]byte, error) {
	var match protocol.Match
	for _, schema := range r.set.schemas() {
		if !r.Describe || r.Agent != "" && r.Agent != schema.Metadata.Name {
			continue
		}
		if action, err := schema.Action(r.Action); err == nil {
			schema.Actions = []agents.Action{action}
		}
		encoded, err := json.Marshal(schema)
		if err != nil {
			return nil, err
		}
		match.Schemas = append(match.Schemas, encoded)
	}
	if value, ok := r.snapshot.Facts.Lookup(r.GroupBy); ok && r.GroupBy != "" {
		match.Group = protocol.Sum([]byte(r.ID + value.String())).String()[:16]
	}
	return json.Marshal(match)
}

func (r *request) answerDryRun() error {
	if err := r.auditRequest(); err != nil {
		return err
	}
	r.finish(Answer{Result: protocol.Result{Outcome: protocol.OK, Message: "would run"}})
	return nil
}
