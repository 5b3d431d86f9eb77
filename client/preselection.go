package client

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Preselection is what the roster said about some nodes and an action, ahead of the calls to
// them. It spares one call of that action, and one ping, a question of their own. A nil
// Preselection spares nothing. It is safe for concurrent use.
type Preselection struct {
	query   transport.Query
	matches protocol.RosterAnswer
	at      time.Time
	// A call may change the answer, so it serves each purpose once.
	usedForAction, usedForPing atomic.Bool
}

// FindFor is [Session.Find] for nodes that are about to be called with an action. It asks the
// roster about that action at the same time.
func (s *Session) FindFor(ctx context.Context, sel Selection, agent, action string) (Found, *Preselection, error) {
	var pre *Preselection
	var asking sync.WaitGroup
	if sel.asksOnlyRoster() {
		asking.Go(func() { pre = s.preselect(ctx, sel, agent, action) })
	}
	found, err := s.Find(ctx, sel)
	asking.Wait()
	return found, pre, err
}

// preselect returns nil after an error, which the call's own question then reports.
func (s *Session) preselect(ctx context.Context, sel Selection, agent, action string) *Preselection {
	q, err := s.client.query(sel)
	if err != nil {
		return nil
	}
	q.Agent, q.Action, q.Describe = agent, action, true
	found, err := s.transport.Select(ctx, q)
	misorders := func(e protocol.Entry) bool { return e.Misorders }
	if err != nil || len(found.Unsure) > 0 || slices.ContainsFunc(found.Nodes, misorders) {
		return nil
	}
	return &Preselection{query: q, at: time.Now(), matches: protocol.RosterAnswer{
		Nodes: found.Nodes, Schemas: found.Schemas, Capabilities: found.Capabilities,
		Epoch: found.Epoch, OrdersVersions: found.OrdersVersions,
	}}
}

// Offer lets a request use the preselection. It does so only if it names exactly the same nodes,
// and is prepared straight afterwards.
func (p *Preselection) Offer(req *Request) { req.preselection = p }

// answer returns the matches of a query, if the preselection has them.
func (p *Preselection) answer(q transport.Query) (found transport.Matches, ok bool) {
	if p == nil || time.Since(p.at) > transport.Fresh || !p.covers(q) {
		return found, false
	}
	found.RosterAnswer = p.matches
	found.Nodes = slices.Clone(found.Nodes)
	if q.Agent == "" {
		return found, !p.usedForPing.Swap(true)
	}
	return found, q.Agent == p.query.Agent && q.Action == p.query.Action && !p.usedForAction.Swap(true)
}

// covers reports whether a query is for the same nodes, and asks nothing else about them.
func (p *Preselection) covers(q transport.Query) bool {
	hasName := func(e protocol.Entry, name string) bool { return e.Identity == name }
	sameNodes := len(q.Names) > 0 && q.Collective == p.query.Collective &&
		slices.EqualFunc(p.matches.Nodes, q.Names, hasName)
	sameFilter := q.Filter.IsZero() || reflect.DeepEqual(q.Filter, p.query.Filter)
	return sameNodes && sameFilter && q.GroupBy == "" && !q.Broadcast
}

// selectTargets fills in the plan's matches.
func (p *Plan) selectTargets(ctx context.Context) (err error) {
	if found, ok := p.req.preselection.answer(p.query); ok {
		p.matches, p.selected = found, p.req.preselection.at
		return nil
	}
	p.matches, err = p.session.selectLocked(ctx, p.query, p.req.awaitLock)
	p.selected = time.Now()
	return err
}
