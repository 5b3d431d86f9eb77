// Package proposals stores proposals, the decisions on them, and the ids of the jobs that ran them.
//
// It checks no signature, because it need not have the callers' keys: clients and nodes verify what
// they read. It goes by logins, whose names may differ from the signers', and keeps one login from
// changing what another has stored, or from storing too much.
package proposals

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxClockLead is how far ahead of the broker's clock a proposal may be dated.
	maxClockLead = 5 * time.Minute
	// maxRuns is how many of a proposal's latest jobs are remembered.
	maxRuns = 256
)

// Options configure a Service.
type Options struct {
	Store *store.Store
	// MaxAge is how long a proposal stays after it has expired, and MaxSize is how many bytes all
	// proposals together may take.
	MaxAge  time.Duration
	MaxSize int64
	// IsAdmin reports whether a login's rejection ends a proposal.
	IsAdmin func(login string) bool
	// Announce is called once for each proposal and each decision, by the broker that stored it. It
	// must not block.
	Announce func(Event)
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	records   *store.Bucket[record]
	envelopes *store.Bucket[[]byte]
	index     index
	statuses  statusReader
	// admitting keeps one broker's concurrent proposals from passing a limit together.
	admitting sync.Mutex
}

// A record is the part of a stored proposal that changes. It is written before the proposal's
// envelope and deleted after it, so that a crash leaves no envelope without a record.
type record struct {
	// Login is the login that stored the proposal.
	Login   string          `json:"login"`
	Stored  protocol.Millis `json:"stored"`
	Expires protocol.Millis `json:"expires"`
	// Size is that of the envelope.
	Size int64 `json:"size"`
	// Decisions holds at most one approval and one rejection for each login. Only the last can be final.
	Decisions []decision `json:"decisions,omitempty"`
	Runs      []string   `json:"runs,omitempty"`
}

type decision struct {
	Login    string           `json:"login"`
	By       string           `json:"by"`
	Verdict  protocol.Verdict `json:"verdict"`
	Envelope []byte           `json:"envelope"`
	// Final is true of a withdrawal, and of a rejection by an administrator or the proposer.
	Final bool `json:"final,omitempty"`
}

func (r *record) ended() bool { return len(r.Decisions) > 0 && r.Decisions[len(r.Decisions)-1].Final }

func (r *record) status() (status protocol.ProposalStatus) {
	for _, d := range r.Decisions {
		switch {
		case d.Verdict == protocol.Withdraw:
			status.WithdrawnBy = d.By
		case d.Final:
			status.RejectedBy = d.By
		case d.Verdict == protocol.Reject:
			status.Rejections = append(status.Rejections, d.Envelope)
		}
	}
	return status
}

// checkOpen returns an error if the proposal has ended or expired.
func (r *record) checkOpen() error {
	switch status := r.status(); {
	case status.WithdrawnBy != "":
		return errors.New("the proposal was withdrawn by " + status.WithdrawnBy)
	case status.RejectedBy != "":
		return errors.New("the proposal was rejected by " + status.RejectedBy)
	case !time.Now().Before(r.Expires.Time()):
		return errors.New("the proposal has expired")
	}
	return nil
}

// New declares the proposals' buckets.
func New(opts Options) *Service {
	s := &Service{
		Options: opts,
		// A withdrawal must be written also on a disk that is short.
		records: store.Declare[record](opts.Store,
			store.Spec{Name: "proposals", Format: 1, Priority: diskspace.Essential}),
		envelopes: store.Declare[[]byte](opts.Store, store.Spec{Name: "proposalbodies", Format: 1}),
	}
	s.index.records, s.index.entries = s.records, map[string]indexEntry{}
	s.statuses.read, s.statuses.waiting = s.readStatus, map[string]*statusRead{}
	return s
}

// Serve registers the handlers.
func (s *Service) Serve(m *bus.Mux) {
	bus.Handle(m, protocol.KindCaller, protocol.OpPropose, protocol.MaxProposal, s.Propose)
	bus.Handle(m, protocol.KindCaller, protocol.OpProposalDecide, protocol.MaxDecision, s.Decide)
	bus.Handle(m, protocol.KindCaller, protocol.OpProposalRun, bus.SmallQuestion, s.NoteRun)
	bus.Handle(m, protocol.KindCaller, protocol.OpProposalGet, bus.SmallQuestion, s.Get)
	bus.Handle(m, protocol.KindCaller, protocol.OpProposalList, bus.SmallQuestion, s.List)
	bus.Handle(m, protocol.KindNode, protocol.OpProposalStatus, bus.SmallQuestion, s.Status)
}

func notFound(id string) error {
	return &protocol.Refusal{Code: protocol.CodeNotFound, Message: fmt.Sprintf("there is no proposal %.40s", id)}
}

// Propose answers [protocol.OpPropose].
func (s *Service) Propose(ctx context.Context, from protocol.Peer, envelope []byte) (none protocol.None, err error) {
	p, err := protocol.DecodeProposal(envelope)
	if err != nil {
		return none, err
	}
	now := time.Now()
	if p.Created.Time().After(now.Add(maxClockLead)) || !p.Expires.Time().After(now) {
		return none, fmt.Errorf("the proposal is not valid at the broker's time, %s; check your clock",
			now.UTC().Format(time.RFC3339))
	}
	r := record{Login: from.Name, Stored: protocol.At(now), Expires: p.Expires, Size: int64(len(envelope))}
	if err := s.admit(ctx, p.ID(), r); err != nil {
		return none, err
	}
	_, err = s.envelopes.Create(ctx, p.ID(), envelope)
	if _, full := errors.AsType[*diskspace.NoRoomError](err); full {
		return none, errors.Join(err, s.records.Delete(ctx, p.ID()))
	}
	if errors.Is(err, store.ErrConflict) {
		return none, nil // The caller has asked again after a failover.
	}
	if err == nil {
		s.Announce(newEvent(from.Name, p, nil))
	}
	return none, err
}

// errUnchanged ends a modification that has been made already.
var errUnchanged = errors.New("the record is unchanged")

// modify changes the record of a proposal that exists, and reports whether it wrote it.
func (s *Service) modify(ctx context.Context, id string, change func(*record) error) (changed bool, err error) {
	if !protocol.ValidID(id) {
		return false, notFound(id)
	}
	err = s.records.Modify(ctx, id, func(r *record, exists bool) error {
		if !exists {
			return notFound(id)
		}
		return change(r)
	})
	if errors.Is(err, errUnchanged) {
		return false, nil
	}
	return err == nil, err
}

// Decide answers [protocol.OpProposalDecide].
func (s *Service) Decide(ctx context.Context, from protocol.Peer, envelope []byte) (none protocol.None, err error) {
	d, err := protocol.DecodeDecision(envelope)
	if err != nil {
		return none, err
	}
	id := protocol.ProposalID(d.Proposal)
	proposed, err := s.envelope(ctx, id)
	if err != nil {
		return none, err
	}
	p, err := protocol.DecodeProposal(proposed)
	if err != nil {
		return none, err
	}
	if err := d.Concerns(&p.SignedProposal); err != nil {
		return none, err
	}
	changed, err := s.modify(ctx, id, func(r *record) error {
		own := from.Name == r.Login && d.By == p.Proposer
		if d.Verdict == protocol.Withdraw && !own {
			return fmt.Errorf("only the login that stored the proposal, %s, may withdraw it", r.Login)
		}
		final := d.Verdict != protocol.Approve && (own || s.IsAdmin(from.Name))
		return r.add(decision{Login: from.Name, By: d.By, Verdict: d.Verdict, Envelope: envelope, Final: final})
	})
	if changed {
		s.Announce(newEvent(from.Name, p, &d.Decision))
	}
	return none, err
}

// add adds a decision. It replaces the login's earlier one with that verdict, whose key may have been revoked.
func (r *record) add(d decision) error {
	if slices.ContainsFunc(r.Decisions, func(old decision) bool { return slices.Equal(old.Envelope, d.Envelope) }) {
		return errUnchanged
	}
	if err := r.checkOpen(); err != nil {
		return err
	}
	if !d.Final {
		if err := r.makeRoomFor(d); err != nil {
			return err
		}
	}
	r.Decisions = append(r.Decisions, d)
	return nil
}

func (r *record) makeRoomFor(d decision) error {
	var kept []decision
	alike := 0
	for _, old := range r.Decisions {
		switch {
		case old.Login != d.Login:
		case old.By != d.By:
			return fmt.Errorf("the login %s has decided as %s, and each person needs a login of their own", d.Login, old.By)
		case old.Verdict == d.Verdict:
			continue
		case old.Verdict == protocol.Reject:
			return errors.New("you have rejected the proposal, and that cannot be undone")
		}
		if old.Verdict == d.Verdict {
			alike++
		}
		kept = append(kept, old)
	}
	if alike >= protocol.MaxApprovals {
		return fmt.Errorf("%d callers have %s the proposal, which is the limit", alike, d.Verdict.Past())
	}
	r.Decisions = kept
	return nil
}

// NoteRun answers [protocol.OpProposalRun].
func (s *Service) NoteRun(ctx context.Context, from protocol.Peer, q protocol.ProposalRun) (protocol.None, error) {
	_, err := s.modify(ctx, q.ID, func(r *record) error {
		switch err := r.checkOpen(); {
		case err != nil:
			return err
		case r.Login != from.Name:
			return fmt.Errorf("only the login that stored the proposal, %s, may run it", r.Login)
		case !protocol.ValidID(q.Job):
			return errors.New("the proposal's job has no valid id")
		case slices.Contains(r.Runs, q.Job):
			return errUnchanged
		}
		r.Runs = append(r.Runs[max(len(r.Runs)+1-maxRuns, 0):], q.Job)
		return nil
	})
	return protocol.None{}, err
}
