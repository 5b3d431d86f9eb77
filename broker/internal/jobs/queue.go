package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// enqueue appends a note with a queued request.
func (s *Service) enqueue(ctx context.Context, j *job, n note) error {
	if _, err := j.record.parseQueue(n.Queue); err != nil {
		return err
	}
	return s.appendDelivery(ctx, j, j.id, n)
}

// deliverQueued sends a job's queued request to the connected instances, and reports whether
// it has no more to do. An instance that has just reconnected gets the request again, in
// case it was lost with the previous connection.
func (s *Service) deliverQueued(j *job, p *pass) (done bool, err error) {
	r, now := j.record, time.Now()
	waiting := slices.ContainsFunc(r.queue.Targets, func(name string) bool { return r.targets[name].result == "" })
	if !waiting || r.cancelledBy != "" || now.After(r.queue.expires) {
		return true, nil
	}

	// The wait for a result starts when the action can: each time that the request is sent,
	// and for as long as the node is running an older one.
	var claims []protocol.Target
	for _, name := range r.queue.Targets {
		t, instance := r.targets[name], p.present[name]
		if instance == "" || t.result != "" {
			continue
		}
		isBehind := p.busy[name] && t.claim == instance && now.Sub(t.claimed.Time()) > fullScanInterval/2
		if t.claim == "" && now.Before(t.deadline.at) || p.needsSending(name, t) || isBehind {
			claims = append(claims, protocol.Target{Identity: name, Instance: instance})
		}
	}
	if claims != nil {
		if err := s.appendNote(s.ctx, j, note{Claims: claims}); err != nil {
			return false, err
		}
	}
	tree := sync.OnceValue(func() protocol.Tree { return protocol.NewIdentityTree(r.queue.Targets) })
	proposed := sync.OnceValue(func() protocol.ProposalProofs { return protocol.NewProposalProofs(r.queue.Proposed) })
	for i, name := range r.queue.Targets {
		t := r.targets[name]
		if outcome, _ := r.outcome(t, now); outcome == "" {
			p.busy[name] = true
		}
		if t.result != "" || !p.needsSending(name, t) {
			continue
		}
		if err := s.send(name, t, r.queue.request, tree().Proof(i), proposed().For(name)); err != nil {
			return false, err
		}
	}
	return false, nil
}
