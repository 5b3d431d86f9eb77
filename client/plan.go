package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Plan is a request whose targets are selected and whose inputs are checked. Do not
// change its fields. It can run once.
type Plan struct {
	// ID identifies the call and its job.
	ID string
	// Targets holds every target, sorted, and Down those that are not connected.
	Targets, Down []string
	// Unknown holds those of Down that were named, but are not known nodes of the collective.
	Unknown []string
	// Batches holds the connected targets, in the steps in which they are sent.
	Batches [][]string
	// Schema and Action are the description from one target that accepts the call. Other
	// targets may differ. If no target has the agent, only the names are set.
	Schema agents.Schema
	Action agents.Action
	// Changing is set unless every target declares the action read-only.
	Changing bool
	// Timeout limits the wait for each target.
	Timeout time.Duration

	session   *Session
	req       Request
	query     transport.Query
	matches   transport.Matches
	selected  time.Time
	sensitive []string
	options   []byte // The encoded protocol.JobOptions from which ID is made.
	locks     []protocol.LockRef
	started   atomic.Bool
	inFlight  inFlight
	push      *push // Nil unless the plan installs a bundle.
	toRelease *Lock // See [Plan.ReleaseAtEnd].
}

const (
	// replyTime is added to an action's time limit, to allow for the request and the reply to
	// travel.
	replyTime = 2 * time.Second
	pingLimit = 3 * time.Second
)

// Prepare is like [Client.Prepare].
func (s *Session) Prepare(ctx context.Context, req Request) (*Plan, error) {
	if req.isPush() {
		return s.preparePush(ctx, req)
	}
	return s.prepare(ctx, req)
}

func (s *Session) prepare(ctx context.Context, req Request) (*Plan, error) {
	if err := s.client.normalize(&req); err != nil {
		return nil, err
	}
	q, err := s.client.query(req.Selection)
	if err != nil {
		return nil, err
	}
	q.GroupBy, q.TTL, q.ForCall = req.Rollout.BatchBy, req.TTL, true
	q.Timeout = cmp.Or(req.Timeout, q.Timeout)
	if !req.needsNoAgent() {
		q.Agent, q.Action, q.Describe = req.Agent, req.Action, true
	}
	p := &Plan{session: s, req: req, query: q}
	if err := p.selectTargets(ctx); err != nil {
		return nil, err
	}
	if err := s.addNamed(ctx, q, &p.matches); err != nil {
		return nil, err
	}
	p.warnOfOmissions()
	p.failUnselected()
	if s.client.onlineOnly(req.Selection) {
		p.matches.Nodes = withoutDown(p.matches.Nodes, req.Filter)
	}
	if len(p.matches.Nodes)+len(p.matches.Unsure) == 0 {
		return nil, noTargets(q, p.matches)
	}
	s.client.warnOfTypos(p.matches.RosterAnswer)
	if err := p.checkInputs(); err != nil {
		return nil, cmp.Or(p.unsupportedByAll(), err)
	}
	if err := p.checkScope(); err != nil {
		return nil, err
	}
	if err := p.checkBatchBy(ctx); err != nil {
		return nil, err
	}
	p.limitFailures()
	p.ID, p.options = p.jobOptions().Seal()
	if err := p.bindLocks(); err != nil {
		return nil, err
	}
	p.failUnsupported()
	p.planBatches()
	p.warnOfShortTTL()
	return p, nil
}

// Preview is [Client.Prepare] for a request that is still being written. Its inputs may be missing or
// wrong, and the plan cannot run.
func (c *Client) Preview(ctx context.Context, req Request) (*Plan, error) {
	req.probe = true
	p, err := c.Prepare(ctx, req)
	if err == nil {
		p.started.Store(true)
	}
	return p, err
}

// Rollout returns the plan's rollout, with the defaults that apply to it. BatchSleep is never nil.
func (p *Plan) Rollout() Rollout { return p.req.Rollout }

// warnOfOmissions warns about nodes that the operator asked for but that are not targets.
// They get no outcome, so nothing else would mention them.
func (p *Plan) warnOfOmissions() {
	if len(p.matches.Nodes) == 0 {
		return
	}
	warn := p.session.client.warn
	if p.matches.Explanation != "" { // Only unknown names are left as targets.
		warn(p.matches.Explanation)
	}
	for _, reason := range slices.Sorted(maps.Keys(p.matches.Lacking)) {
		if reason != "" {
			warn(fmt.Sprintf("left out: %s", inactiveAgentText(p.req.Agent, reason, p.matches.Lacking[reason])))
		}
	}
	if p.req.Nodes == nil {
		for _, name := range missingNames(p.req.Filter, &p.matches) {
			warn(fmt.Sprintf("left out: %s does not match", name))
		}
	}
}

func inactiveAgentText(agent, reason string, count int) string {
	nodes := "1 node"
	if count != 1 {
		nodes = fmt.Sprintf("%d nodes", count)
	}
	return fmt.Sprintf("the agent %s is inactive on %s: %s", agent, nodes, reason)
}
