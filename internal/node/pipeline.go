package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// An Arrival is one request as it came in, by whichever way.
type Arrival interface {
	Size() int
	// Open verifies the caller's signature. If that fails, the order still holds
	// whatever claims could be read, for the audit log.
	Open() (Order, error)
	// Output sends some of the action's live output.
	Output(stderr bool, data []byte)
	// Reply answers the caller. It is called at most once, and not at all for a
	// request that was seen before or is meant for another node.
	Reply(Answer)
}

// An Order is what a request asks for.
type Order struct {
	// Call holds all of the inputs, the private ones included.
	protocol.Call
	// Via names the way in, for the audit log.
	Via             string
	Issued, Expires time.Time
	// ForMe says that the request names this node or, with Broadcast, all.
	ForMe, Broadcast bool
	// Bound says that it names this start of the daemon, so that it is worthless
	// after a restart.
	Bound bool
	// Queued says that the broker stored it.
	Queued bool
	// Route, if set, lets the result be delivered after a restart.
	Route *journal.Route
	// Refused, if set, reports whether a copy of the request was refused while
	// it could not be verified.
	Refused func() bool
}

// An Answer is how a request ended.
type Answer struct {
	protocol.Result
	Data []byte // A JSON object, or nil.
	// Unverified marks the refusal of a request whose signature failed.
	Unverified bool
	// Key is set if the journal waits for the result to be delivered.
	Key journal.Key
}

// Serve takes one request through the pipeline. It returns when the request has
// been answered, or handed over for delivery.
func (n *Node) Serve(in Arrival) {
	s := n.enter()
	if s == nil {
		return
	}
	defer n.leave(s)
	n.counters.total.Add(1)
	r := &request{view: s.view(n.actions), in: in, received: time.Now()}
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

	// Size, then signature.
	if r.in.Size() > protocol.MaxRequest {
		return unanswered{protocol.ErrRequestTooLarge.Error()}
	}
	if r.Order, err = r.in.Open(); err != nil {
		n.counters.unvalidated.Add(1)
		return denial{"the request could not be verified: " + err.Error()}
	}
	r.verified = true
	n.counters.validated.Add(1)

	// For me, unseen, fresh. A request is noted before anything can refuse it
	// aloud, so that one that was refused can never run later.
	if !r.ForMe {
		return unanswered{"the request is addressed to another node, or to an earlier start of this one"}
	}
	if r.key = journal.KeyOf(r.Caller, r.ID); !n.journal.See(r.key, r.Expires) {
		return unanswered{"the request is a replay of one that was seen before"}
	}
	if r.Refused != nil && r.Refused() {
		return unanswered{"the request was refused before, when it could not be verified"}
	}
	if r.stale = n.forgot(r.Expires, r.Bound, r.Queued); r.Queued && !r.stale {
		if err := r.remember(); err != nil {
			return err
		}
	}
	if err := r.checkTime(); err != nil {
		n.counters.expired.Add(1)
		if r.stale {
			err = untimely{err.Error() + "; if it came before, it may have run then"}
		}
		return err
	}

	// The filter still matches.
	if !slices.Contains(r.collectives, r.Collective) {
		return r.unmatched("this node is not in the collective " + r.Collective)
	}
	if matches, err := r.matches(r.Caller, r.Filter); err != nil {
		return err
	} else if !matches {
		return r.unmatched("this node does not match the filter")
	}
	n.counters.passed.Add(1)
	if r.Mode == protocol.ModeMatch || r.Agent == protocol.PingAgent && r.Action == protocol.PingAction {
		return r.answerDiscovery()
	}

	// Policy, for the action and for its secrets.
	if err := r.allow(r.Caller, r.Agent, r.Action); err != nil {
		return err
	}
	refs, err := r.allowSecrets()
	if err != nil {
		return err
	}

	// Inputs.
	agent, action, err := r.set.find(r.Agent, r.Action)
	if err != nil {
		return err
	}
	inputs, err := action.Check(r.Inputs, slices.Sorted(maps.Keys(refs))...)
	if err != nil {
		return err
	}
	if r.Mode == protocol.ModeCheck {
		return r.answerDryRun()
	}

	// Audit, run, audit, reply.
	release, err := n.takeSlot()
	if err != nil {
		return err
	}
	if !action.ReadOnly || !r.Bound || r.Detached {
		err = r.remember()
	}
	if err == nil {
		err = r.auditRequest()
	}
	if err != nil {
		release()
		return err
	}
	started := time.Now()
	answer := r.run(agent, action, inputs, refs, release)
	if n.observer != nil {
		n.observer.ObserveAction(answer.Outcome, time.Since(started))
	}
	r.finish(answer)
	return nil
}

// An unanswered refusal goes to the audit log alone. An answer could be taken
// for that of the real request, which may well have run.
type unanswered struct{ reason string }

func (u unanswered) Error() string { return u.reason }

// A mismatch is answered as skipped.
type mismatch struct{ reason string }

func (m mismatch) Error() string { return m.reason }

// errIgnored drops a broadcast that is not for this node, without a trace.
var errIgnored = errors.New("ignored")

func (r *request) unmatched(reason string) error {
	r.node.counters.filtered.Add(1)
	if r.Broadcast {
		return errIgnored
	}
	return mismatch{reason}
}

// An untimely request is answered with the node's clock.
type untimely struct{ reason string }

func (u untimely) Error() string { return u.reason }

func (r *request) checkTime() error {
	key := config.MaxTTL
	if r.Queued {
		key = config.MaxQueue
	}
	age, limit := r.received.Sub(r.Issued), key.Get(r.cfg)
	switch {
	case -age > protocol.MaxSkew:
		return untimely{fmt.Sprintf("the request is dated %v in the future by this node's clock, and clocks may differ by %v", (-age).Round(time.Second), protocol.MaxSkew)}
	case r.received.After(r.Expires):
		return untimely{fmt.Sprintf("the request expired %v ago by this node's clock", r.received.Sub(r.Expires).Round(time.Millisecond))}
	case age > limit:
		return untimely{fmt.Sprintf("the request expired: it is %v old, and this node's %s is %v", age.Round(time.Second), key, limit)}
	case r.stale || r.node.journal.Forgot(r.Expires):
		return untimely{"the request expired before this node's clock was set back"}
	}
	return nil
}

// forgot reports whether a request with this expiry may have been seen, and be
// no longer remembered. One that is not bound can have come to an earlier start.
func (n *Node) forgot(expires time.Time, bound, queued bool) bool {
	return n.journal.Forgot(expires) || !bound && n.journal.ForgotOnDisk(expires) || queued && expires.Before(n.started)
}

// takeSlot admits one more running action.
func (n *Node) takeSlot() (release func(), err error) {
	if n.counters.draining.Load() {
		return nil, agents.Errorf(agents.OtherError, "not started: %v", errStopping)
	}
	select {
	case n.slots <- struct{}{}:
		return func() { <-n.slots }, nil
	default:
		return nil, agents.Errorf(agents.OtherError, "busy: this node is already running its limit of %d actions", maxActions)
	}
}
