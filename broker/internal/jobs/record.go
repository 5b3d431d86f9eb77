package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A header is the first entry of a job's log.
type header struct {
	Owner   string   `json:"owner"`
	Request []byte   `json:"request"`
	Targets []string `json:"targets"`
	Options []byte   `json:"options,omitempty"`
	Note    note     `json:"note"`
}

// A note is a log entry other than the header or a batch of frames. Any broker may
// append one at any time, because its meaning depends only on the notes before it
// in the store.
type note struct {
	At       protocol.Millis       `json:"at"`
	Outcomes []protocol.JobOutcome `json:"outcomes,omitempty"`
	Queue    *protocol.JobQueue    `json:"queue,omitempty"`
	Wait     int64                 `json:"wait,omitempty"`
	Closed   bool                  `json:"closed,omitempty"`
	Cancel   string                `json:"cancel,omitempty"`
	// Results lists the targets whose final frames were just stored. Refusals lists
	// the targets that could not verify a request. That request may have been a
	// forged copy, so a later result replaces a refusal.
	Results  map[protocol.Outcome][]string `json:"results,omitempty"`
	Refusals map[protocol.Outcome][]string `json:"refusals,omitempty"`
	// Claims assigns the queued request to instances. Only a target's first claim
	// counts, and claims after a cancellation are ignored.
	Claims []protocol.Target `json:"claims,omitempty"`
}

// A record is a job's current state, computed from its log.
type record struct {
	header
	contents protocol.Contents
	targets  map[string]*target

	wait        time.Duration // How long a result may take.
	until       time.Time     // When results stop being expected.
	closed      bool
	cancelledBy string
	queue       *queue
}

type queue struct {
	protocol.JobQueue
	request         protocol.Request
	issued, expires time.Time
}

type target struct {
	result   protocol.Outcome // The outcome in its stored final frame.
	refusal  bool             // Whether that frame is a refusal, which a result can replace.
	noted    *protocol.JobOutcome
	queued   bool
	deadline *queueDeadline // It is set if queued is.
	claim    string         // The instance that was given the queued request.
	claimed  protocol.Millis

	// These fields are local to this broker, and are not in the log.
	pieces map[uint32]bool
	sentTo string
}

func newRecord(o header) (*record, error) {
	req, err := protocol.DecodeRequest(o.Request)
	if err != nil {
		return nil, err
	}
	r := &record{
		header:  o,
		targets: make(map[string]*target, len(o.Targets)),
		wait:    time.Duration(o.Note.Wait) * time.Millisecond,
	}
	if r.contents, err = req.Parse(); err != nil {
		return nil, err
	}
	if len(req.Private) > 0 {
		return nil, errors.New("sensitive inputs are never stored")
	}
	if r.contents.Dispatch.Fleet != protocol.FleetDigest(o.Targets) {
		return nil, errors.New("the targets are not the ones that the request names")
	}
	targets := make([]target, len(o.Targets))
	for i, name := range o.Targets {
		if !protocol.ValidName(name) || r.targets[name] != nil {
			return nil, fmt.Errorf("the target %.80q is not an identity, or is listed twice", name)
		}
		r.targets[name] = &targets[i]
	}
	r.apply(&o.Note)
	return r, nil
}

func (r *record) parseQueue(q *protocol.JobQueue) (*queue, error) {
	req, err := protocol.DecodeRequest(q.Request)
	if err != nil {
		return nil, err
	}
	contents, err := req.Parse()
	switch {
	case err != nil:
		return nil, err
	case contents.CallDigest != r.contents.CallDigest || !contents.Dispatch.Queued:
		return nil, errors.New("the request to queue is not this job's")
	case len(req.Private) > 0 || len(contents.Call.PrivateNames) > 0:
		return nil, errors.New("a call with sensitive inputs cannot be queued, since they are never stored")
	case slices.ContainsFunc(q.Targets, func(name string) bool { return r.targets[name] == nil }):
		return nil, errors.New("only the job's own targets can be queued")
	}
	return &queue{*q, req, contents.Dispatch.Issued.Time(), contents.Dispatch.Expires.Time()}, nil
}

func (r *record) each(names []string, do func(*target)) {
	for _, name := range names {
		if t := r.targets[name]; t != nil {
			do(t)
		}
	}
}

func (r *record) apply(n *note) {
	for _, o := range n.Outcomes {
		noted := &protocol.JobOutcome{Outcome: o.Outcome, Reason: o.Reason}
		r.each(o.Targets, func(t *target) { t.noted = noted })
	}
	if n.Queue != nil && r.queue == nil && r.cancelledBy == "" {
		r.queue, _ = r.parseQueue(n.Queue)
		if r.queue != nil { // It was checked before it was stored.
			r.markQueued()
		}
	}
	if n.Wait > 0 {
		r.until = n.At.Time().Add(time.Duration(n.Wait) * time.Millisecond)
	}
	r.closed = r.closed || n.Closed
	r.cancelledBy = cmp.Or(r.cancelledBy, n.Cancel)
	for outcome, names := range n.Refusals {
		r.each(names, func(t *target) {
			if t.result == "" {
				t.result, t.refusal = outcome, true
			}
		})
	}
	for outcome, names := range n.Results {
		r.each(names, func(t *target) {
			if t.result == "" || t.refusal {
				t.result, t.refusal = outcome, false
			}
		})
	}
	for _, c := range n.Claims {
		if t := r.targets[c.Identity]; t != nil && t.queued && t.claim == "" && r.cancelledBy == "" {
			t.claim, t.claimed = c.Instance, n.At
		}
	}
}

const noResult = "no result was stored; the action may have run"

// outcome returns a target's current outcome, or "" while it is running. The reason
// is empty for a target that replied, because the reply has its own.
func (r *record) outcome(t *target, now time.Time) (outcome protocol.Outcome, reason string) {
	switch {
	case t.result != "":
		return t.result, ""
	case t.claim != "" && now.Before(t.claimed.Time().Add(r.wait)):
		return "", ""
	case t.claim != "":
		return protocol.Silent, "it was given the queued request, but " + noResult
	case t.queued && r.cancelledBy != "":
		return protocol.Skipped, "the job was cancelled by " + r.cancelledBy
	case t.queued && now.Before(t.deadline.at):
		return protocol.Queued, "waiting for the node " + t.deadline.text
	case t.queued:
		return protocol.Down, "the queued request expired before the node returned"
	case t.noted != nil:
		return t.noted.Outcome, t.noted.Reason
	case r.closed || now.After(r.until):
		return protocol.Silent, noResult
	}
	return "", ""
}

// unfinished counts the targets that are running, and those that are queued.
func (r *record) unfinished(now time.Time) (running, queued int) {
	for _, t := range r.targets {
		if t.queued && t.claim == "" && t.result == "" {
			if r.cancelledBy == "" && now.Before(t.deadline.at) {
				queued++
			}
		} else if outcome, _ := r.outcome(t, now); outcome == "" {
			running++
		}
	}
	return running, queued
}

func (r *record) finished(now time.Time) bool {
	running, queued := r.unfinished(now)
	return running+queued == 0
}

func (r *record) summary(now time.Time) protocol.JobSummary {
	call := &r.contents.Call
	s := protocol.JobSummary{
		ID:       call.ID,
		Owner:    r.Owner,
		Caller:   call.Caller,
		Agent:    call.Agent,
		Action:   call.Action,
		Started:  r.Note.At,
		Targets:  len(r.Targets),
		Outcomes: map[protocol.Outcome]int{},
		JobState: protocol.JobState{CancelledBy: r.cancelledBy},
	}
	for _, t := range r.targets {
		if outcome, _ := r.outcome(t, now); outcome != "" {
			s.Outcomes[outcome]++
		}
	}
	return s
}

func (r *record) export(now time.Time) protocol.JobRecord {
	out := protocol.JobRecord{JobSummary: r.summary(now), Request: r.Request, Names: r.Targets, Options: r.Options}
	if r.queue != nil {
		out.QueueRequest = r.queue.Request
	}
	groups := map[[2]string]int{}
	for _, name := range r.Targets {
		t := r.targets[name]
		outcome, reason := r.outcome(t, now)
		if outcome == "" || t.result != "" {
			continue
		}
		key := [2]string{string(outcome), reason}
		i, ok := groups[key]
		if !ok {
			i = len(out.Unanswered)
			groups[key] = i
			out.Unanswered = append(out.Unanswered, protocol.JobOutcome{Outcome: outcome, Reason: reason})
		}
		out.Unanswered[i].Targets = append(out.Unanswered[i].Targets, name)
	}
	return out
}
