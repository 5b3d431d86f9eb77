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
	// Tracked and Provisional are those of [protocol.JobOpen].
	Tracked     bool `json:"tracked,omitempty"`
	Provisional bool `json:"provisional,omitempty"`
}

// A note is a log entry other than the header or a batch of frames. Any broker may
// append one at any time, because its meaning depends only on the notes before it
// in the store. A broker of an earlier release ignores the fields that it does not
// know, so each new field must leave such a broker with a true, if vaguer, record.
type note struct {
	At       protocol.Millis       `json:"at"`
	Outcomes []protocol.JobOutcome `json:"outcomes,omitempty"`
	Queue    *protocol.JobQueue    `json:"queue,omitempty"`
	Wait     int64                 `json:"wait,omitempty"`
	Closed   bool                  `json:"closed,omitempty"`
	Confirms bool                  `json:"confirms,omitempty"`
	Cancel   string                `json:"cancel,omitempty"`
	Sending  []string              `json:"sending,omitempty"`
	Detach   *protocol.JobDetach   `json:"detach,omitempty"`
	// Abandon ends the client's lease that was renewed at this time. It is ignored if the
	// client has renewed the lease since.
	Abandon protocol.Millis `json:"abandon,omitempty"`
	// Results lists the targets whose final frames were just stored. Refusals lists
	// the targets that could not verify a request. That request may have been a
	// forged copy, so a later result replaces a refusal.
	Results  map[protocol.Outcome][]string `json:"results,omitempty"`
	Refusals map[protocol.Outcome][]string `json:"refusals,omitempty"`
	// Partial lists the targets among Results whose final frames were stored without all
	// their pieces. A whole result replaces such a one.
	Partial []string `json:"partial,omitempty"`
	// Bytes is the size of the frames that this note's writer stored since its last note.
	Bytes int64 `json:"bytes,omitempty"`
	// Claims assigns the queued or detached request to instances. Only a target's first
	// claim counts, and claims after a cancellation are ignored. A repeat by the same
	// instance starts the wait for its result again.
	Claims []protocol.Target `json:"claims,omitempty"`
	// Restarts passes claims on a detached request to later starts of the same daemons.
	Restarts []restart `json:"restarts,omitempty"`
}

// A restart passes a target's claim to Instance, if From still has it.
type restart struct {
	protocol.Target
	From string `json:"from"`
}

// A record is a job's current state, computed from its log.
type record struct {
	header
	contents protocol.Contents
	targets  map[string]*target
	// run and step are set for a call of a run that has a record.
	run  string
	step protocol.RunCall

	wait        time.Duration // How long a result may take.
	until       time.Time     // When results stop being expected.
	closed      bool
	cancelledBy string
	queue       *queue
	detached    *detached
	stored      int64 // The bytes of its frames, as far as notes have counted them.

	written   protocol.Millis // The time of its latest note.
	heard     protocol.Millis // When the client last renewed its lease.
	confirmed bool            // Whether the client has added a note, and so knows of the record.
	tracked   bool            // Whether each target is noted before it is sent to.
	abandoned bool
	hasNotes  bool // Whether any note follows the header.
}

type queue struct {
	protocol.JobQueue
	request         protocol.Request
	issued, expires time.Time
}

type target struct {
	result   protocol.Outcome // The outcome in its stored final frame.
	refusal  bool             // Whether that frame is a refusal, which a result can replace.
	partial  bool             // Whether pieces of that frame's result were left out.
	noted    *protocol.JobOutcome
	sent     bool // Whether the client said that it was sending the request.
	queued   bool
	deadline *queueDeadline // It is set if queued is.
	detached bool
	claim    string // The instance that was given the queued or detached request.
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
	if options := protocol.OpenJobOptions(r.contents.Call.ID, o.Options); options != nil && options.Run.Attempt != "" {
		r.run, r.step = req.Run(), options.Run
	}
	targets := make([]target, len(o.Targets))
	for i, name := range o.Targets {
		if !protocol.ValidName(name) || r.targets[name] != nil {
			return nil, fmt.Errorf("the target %.80q is not an identity, or is listed twice", name)
		}
		r.targets[name] = &targets[i]
	}
	r.apply(&o.Note)
	r.heard, r.confirmed, r.tracked = o.Note.At, !o.Provisional, o.Tracked
	return r, nil
}

// parseStored checks a request that the broker is to store and deliver.
func (r *record) parseStored(envelope []byte) (protocol.Request, protocol.Dispatch, error) {
	req, err := protocol.DecodeRequest(envelope)
	if err != nil {
		return req, protocol.Dispatch{}, err
	}
	contents, err := req.Parse()
	switch {
	case err != nil:
	case contents.CallDigest != r.contents.CallDigest:
		err = errors.New("the request to deliver is not this job's")
	case len(req.Private) > 0 || len(contents.Call.PrivateNames) > 0:
		err = errors.New("a call with sensitive inputs cannot be queued or detached, since they are never stored")
	}
	return req, contents.Dispatch, err
}

func (r *record) parseQueue(q *protocol.JobQueue) (*queue, error) {
	req, dispatch, err := r.parseStored(q.Request)
	switch {
	case err != nil:
		return nil, err
	case !dispatch.Queued:
		return nil, errors.New("the request to queue is not signed for a queue")
	case slices.ContainsFunc(q.Targets, func(name string) bool { return r.targets[name] == nil }):
		return nil, errors.New("only the job's own targets can be queued")
	}
	return &queue{*q, req, dispatch.Issued.Time(), dispatch.Expires.Time()}, nil
}

func (r *record) each(names []string, do func(*target)) {
	for _, name := range names {
		if t := r.targets[name]; t != nil {
			do(t)
		}
	}
}

// apply adds a note to the record.
func (r *record) apply(n *note) {
	r.written = max(r.written, n.At)
	r.applyClient(n)
	r.cancelledBy = cmp.Or(r.cancelledBy, n.Cancel)
	r.abandoned = r.abandoned || n.Abandon != 0 && n.Abandon == r.heard
	r.applyResults(n)
	if r.cancelledBy == "" {
		r.applyClaims(n)
	}
}

// applyClient applies the parts of a note that come from the job's client.
func (r *record) applyClient(n *note) {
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
	r.tracked = r.tracked || len(n.Sending) > 0
	if r.cancelledBy == "" && !r.abandoned {
		r.each(n.Sending, func(t *target) { t.sent = true })
		r.applyDetach(n)
	}
	if n.Wait > 0 {
		r.heard, r.until = n.At, n.At.Time().Add(time.Duration(n.Wait)*time.Millisecond)
	}
	r.closed = r.closed || n.Closed
	r.confirmed = r.confirmed || n.Wait > 0 || n.Closed
}

func (r *record) applyResults(n *note) {
	r.stored += n.Bytes
	for outcome, names := range n.Refusals {
		r.each(names, func(t *target) {
			if t.result == "" {
				t.result, t.refusal = outcome, true
			}
		})
	}
	partial := map[*target]bool{}
	r.each(n.Partial, func(t *target) { partial[t] = true })
	for outcome, names := range n.Results {
		r.each(names, func(t *target) {
			if !t.answered() || t.partial && !partial[t] {
				t.result, t.refusal, t.partial = outcome, false, partial[t]
			}
		})
	}
}

func (r *record) applyClaims(n *note) {
	for _, c := range n.Claims {
		t := r.targets[c.Identity]
		if t != nil && (t.queued || t.detached) && (t.claim == "" || t.claim == c.Instance) {
			t.claim, t.claimed = c.Instance, n.At
		}
	}
	for _, c := range n.Restarts {
		if t := r.targets[c.Identity]; t != nil && t.detached && t.claim == c.From {
			t.claim, t.claimed = c.Instance, n.At
		}
	}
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
	out.Confirms = r.Note.Confirms
	if r.queue != nil {
		out.QueueRequest = r.queue.Request
	}
	if d := r.detached; d != nil {
		out.DetachRequests = []protocol.Digest{d.request.Digest(), d.restart.Digest()}
	}
	groups := map[[2]string]int{}
	for _, name := range r.Targets {
		t := r.targets[name]
		outcome, reason := r.outcome(t, now)
		if outcome == "" || t.speaksForItself() && !r.unconfirmed(t) {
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
