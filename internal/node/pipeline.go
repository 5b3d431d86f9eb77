package node

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// Serve takes one request through the pipeline. It returns when the request has
// been answered, or handed over for delivery.
func (n *Node) Serve(in Incoming) {
	if n.awaitTurn != nil {
		n.awaitTurn()
	}
	c := n.acquireComponents()
	if c == nil {
		return
	}
	defer n.releaseComponents(c)
	n.counters.total.Add(1)
	r := &request{evaluator: c.newEvaluator(n.actionCtx), in: in, received: time.Now()}
	defer r.deactivate()
	if err := r.pass(); err != nil {
		r.refuse(err)
	}
	if n.observer != nil {
		n.observer.ObserveRequest(time.Since(r.received))
	}
}

// pass is the pipeline. It returns an error for a request that it refuses, and
// answers any other.
func (r *request) pass() (err error) {
	n := r.node

	// Check the size, then the signature.
	if r.in.Size() > protocol.MaxRequest {
		return auditOnlyError{protocol.ErrRequestTooLarge.Error()}
	}
	r.Decoded, err = r.in.Open()
	if err != nil {
		n.counters.unvalidated.Add(1)
		return deniedError{"the request could not be verified: " + err.Error()}
	}
	r.verified, r.callerKey = true, r.CallerKey
	n.counters.validated.Add(1)

	// Check that the request is for this node, new and not expired. It is marked as
	// seen before any refusal is sent, so that a refused request can never run later.
	if !r.ForMe {
		return auditOnlyError{"the request is addressed to another node, or to an earlier start of this one"}
	}
	r.key = journal.KeyOf(r.Caller, r.ID)
	if !r.activate() {
		if r.Route != nil {
			n.repeatAnswer(*r.Route)
		}
		return auditOnlyError{"the request is a replay of one that was seen before"}
	}
	defer n.journal.Hold(r.key)()
	if r.Refused != nil && r.Refused() {
		return auditOnlyError{"the request was refused before, when it could not be verified"}
	}
	r.mayBeReplay = n.mayBePruned(r.Expires, r.BoundToInstance, r.Queued)
	if r.Queued && !r.mayBeReplay {
		if err := r.persist(); err != nil {
			return err
		}
	}
	if err := r.checkTime(); err != nil {
		n.counters.expired.Add(1)
		if r.mayBeReplay {
			err = timeError{err.Error() + protocol.MayHaveRunBefore}
		}
		return err
	}

	// Refuse a request from a later release that this one understands only in part.
	if r.Unsupported != nil {
		return agents.Errorf(agents.OtherError, "not run: %v (version %s); upgrade the node", r.Unsupported, version.Release)
	}

	// Refuse a request that its kill has overtaken.
	if err := r.notStarted(); err != nil {
		return err
	}

	// Check the filter again, because the roster may be out of date.
	if !slices.Contains(r.collectives, r.Collective) {
		return r.unmatched("this node is not in the collective " + r.Collective)
	}
	matches, err := r.matches(r.Caller, r.Filter)
	if err != nil {
		return err
	}
	if !matches {
		return r.unmatched("this node does not match the filter")
	}
	n.counters.passed.Add(1)
	if r.Mode == protocol.ModeMatch || r.Agent == protocol.PingAgent && r.Action == protocol.PingAction {
		return r.answerDiscovery()
	}
	if r.Kill != nil {
		return r.answerKill()
	}

	// Verify any proposal and its approvals.
	if err := r.checkProposal(); err != nil {
		return err
	}

	// Apply the policies for the action with its inputs, and for its secrets.
	if err := r.allowAction(); err != nil {
		return r.proposal.explain(err)
	}
	refs, err := r.allowSecrets()
	if err != nil {
		return r.proposal.explain(err)
	}

	// Check the inputs against the action's schema.
	agent, action, err := r.agentSet.find(r.Agent, r.Action)
	if err != nil {
		return err
	}
	inputs, err := r.checkInputs(action, r.Inputs, slices.Sorted(maps.Keys(refs))...)
	if err != nil {
		return err
	}
	if len(r.Locks) > 0 && action.RunsInBackground(inputs) {
		return agents.Errorf(agents.OtherError, "not started: it returns while its work goes on, so a lock cannot cover it")
	}
	if err := r.confirmProposal(action); err != nil {
		return err
	}
	if r.Mode == protocol.ModeCheck {
		return r.answerDryRun()
	}

	// Audit the request and run it. Then finish audits the result and replies.
	release, err := n.takeSlot()
	if err != nil {
		return err
	}
	durable := !action.ReadOnly || !r.BoundToInstance || r.Detached
	if r.proposal != nil {
		err = r.spendProposal(durable)
	} else if durable {
		err = r.persist()
	}
	if err == nil {
		err = r.auditRequest()
	}
	if err != nil {
		release()
		r.refundProposal()
		return err
	}
	started := time.Now()
	answer := r.run(agent, action, inputs, refs, release)
	r.refundProposal()
	if r.suspended {
		return nil
	}
	if n.observer != nil {
		n.observer.ObserveAction(answer.Outcome, time.Since(started))
	}
	r.finish(answer)
	return nil
}

func (r *request) unmatched(reason string) error {
	r.node.counters.filtered.Add(1)
	if r.Broadcast {
		return errIgnored
	}
	return skippedError{reason}
}

func (r *request) checkTime() error {
	key := config.MaxTTL
	if r.Queued && !r.Immediate {
		key = config.MaxQueue
	}
	age, limit := r.received.Sub(r.Issued), key.Get(r.cfg)
	switch {
	case -age > protocol.MaxSkew:
		const format = "the request is dated %v in the future by this node's clock, and clocks may differ by %v"
		return timeError{fmt.Sprintf(format, (-age).Round(time.Second), protocol.MaxSkew)}
	case r.received.After(r.Expires):
		late := r.received.Sub(r.Expires).Round(time.Millisecond)
		return timeError{fmt.Sprintf("the request expired %v ago by this node's clock", late)}
	case age > limit:
		const format = "the request expired: it is %v old, and this node's %s is %v"
		return timeError{fmt.Sprintf(format, age.Round(time.Second), key, limit)}
	case r.mayBeReplay || r.node.journal.MayHavePruned(r.Expires):
		return timeError{"the request expired before this node's clock was set back"}
	}
	return nil
}

// mayBePruned reports whether the journal may have seen a request with this expiry and
// dropped it since. A request that is not bound to this instance may also have reached
// an earlier run of the daemon.
func (n *Node) mayBePruned(expires time.Time, boundToInstance, queued bool) bool {
	return n.journal.MayHavePruned(expires) || !boundToInstance && n.journal.MayHavePrunedFile(expires) ||
		queued && expires.Before(n.started)
}

// takeSlot reserves a place for one more running action.
func (n *Node) takeSlot() (release func(), err error) {
	if n.counters.draining.Load() {
		return nil, agents.Errorf(agents.OtherError, "not started: %v", errStopping)
	}
	select {
	case n.actionSlots <- struct{}{}:
		return func() { <-n.actionSlots }, nil
	default:
		return nil, agents.Errorf(agents.OtherError, "busy: this node is already running its limit of %d actions",
			maxActions)
	}
}
