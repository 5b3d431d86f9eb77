package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// detachedSuffix follows the id of a detached job in the pending list. A broker of release
// 1.0 reads only the keys without a dot, and so leaves these alone.
const detachedSuffix = ".detached"

// detached is the request of a detached call, which the brokers deliver.
type detached struct {
	targets  []protocol.Target
	proposed []string // See [protocol.JobDetach].
	// request is for the instances in targets, and restart for any other.
	request, restart protocol.Request
	expires          time.Time
}

// detach appends a note with a detached request.
func (s *Service) detach(ctx context.Context, j *job, n note) error {
	if _, err := j.record.parseDetach(n.Detach, time.Now()); err != nil {
		return err
	}
	return s.appendDelivery(ctx, j, j.id+detachedSuffix, n)
}

// parseDetach checks a detached request that the broker got at the given time.
func (r *record) parseDetach(d *protocol.JobDetach, at time.Time) (*detached, error) {
	out := &detached{targets: d.Targets, proposed: d.Proposed}
	var (
		dispatch protocol.Dispatch
		err      error
	)
	if out.restart, _, err = r.parseStored(d.Restart); err != nil {
		return nil, err
	}
	if out.request, dispatch, err = r.parseStored(d.Request); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(d.Targets, func(t protocol.Target) bool { return r.targets[t.Identity] == nil }) {
		return nil, errors.New("a request can be delivered only to the job's own targets")
	}
	// The nodes judge the expiry. A broker whose clock is ahead of the caller's must not
	// shorten the request's life.
	signed := dispatch.Expires.Time()
	out.expires = at.Add(signed.Sub(dispatch.Issued.Time()))
	if signed.After(out.expires) {
		out.expires = signed
	}
	return out, nil
}

func (r *record) applyDetach(n *note) {
	if n.Detach == nil || r.detached != nil {
		return
	}
	r.detached, _ = r.parseDetach(n.Detach, n.At.Time())
	if r.detached != nil { // It was checked before it was stored.
		r.each(protocol.Identities(n.Detach.Targets), func(t *target) { t.detached = true })
	}
}

// deliverDetached sends a job's detached request to the connected instances, and reports
// whether it has no more to do.
func (s *Service) deliverDetached(j *job, p *pass) (done bool, err error) {
	r, d := j.record, j.record.detached
	waiting := r.anyTarget(func(t *target) bool { return t.detached && !t.answered() })
	if !waiting || r.cancelledBy != "" || time.Now().After(d.expires) {
		return true, nil
	}
	p = s.withoutClones(r, p)
	if n := claimDetached(r, p); n.Claims != nil || n.Restarts != nil {
		if err := s.appendNote(s.ctx, j, n); err != nil {
			return false, err
		}
	}
	instances := sync.OnceValue(func() protocol.Tree { return protocol.NewTree(d.targets) })
	identities := sync.OnceValue(func() protocol.Tree { return protocol.NewIdentityTree(protocol.Identities(d.targets)) })
	proposed := sync.OnceValue(func() protocol.ProposalProofs { return protocol.NewProposalProofs(d.proposed) })
	for i, selected := range d.targets {
		t := r.targets[selected.Identity]
		if t.result != "" || !p.needsSending(selected.Identity, t) {
			continue
		}
		request, tree := d.request, instances
		if t.claim != selected.Instance {
			request, tree = d.restart, identities
		}
		if err := s.send(selected.Identity, t, request, tree().Proof(i), proposed().For(selected.Identity)); err != nil {
			return false, err
		}
	}
	return false, nil
}

// withoutClones returns the pass with only the instances that may have a job's detached request.
// That is the one that has the claim or, before any claim, the one that the caller selected. Once
// it has gone, a later start of the same daemon takes its place, because its journal knows
// whether the request has run. A clone has a journal of its own, and may be another host.
func (s *Service) withoutClones(r *record, p *pass) *pass {
	own := *p
	own.present = map[string]string{}
	for _, selected := range r.detached.targets {
		name := selected.Identity
		t, newest := r.targets[name], p.present[name]
		entitled := cmp.Or(t.claim, selected.Instance)
		switch {
		case newest == "" || t.result != "":
		case newest == entitled || s.isConnected(name, entitled):
			own.present[name] = entitled
		case slices.Contains(s.delivery.startsOf(name, newest), entitled):
			own.present[name] = newest
		}
	}
	return &own
}

// claimDetached returns the note that assigns a detached request to the instances of a pass.
func claimDetached(r *record, p *pass) (n note) {
	for _, selected := range r.detached.targets {
		name := selected.Identity
		t, present := r.targets[name], protocol.Target{Identity: name, Instance: p.present[name]}
		switch {
		case present.Instance == "" || present.Instance == t.claim:
		case t.claim == "":
			n.Claims = append(n.Claims, present)
		default:
			n.Restarts = append(n.Restarts, restart{Target: present, From: t.claim})
		}
	}
	return n
}

func (s *Service) isConnected(identity, instance string) bool {
	now := s.Roster.Presence(protocol.PresenceQuery{Names: []string{identity}})
	return slices.Contains(now.Instances[identity], instance)
}
