package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A Plan is a request with its targets chosen and its inputs checked. Its
// fields are for reading, and it runs once.
type Plan struct {
	// ID is that of the call and its job.
	ID string
	// Targets holds every target, sorted, and Down those that are not connected.
	Targets, Down []string
	// Batches holds the connected targets, in the steps in which they are sent.
	Batches [][]string
	// Schema and Action describe the call as a target does. Targets may differ,
	// and if none has the agent, only the names are set.
	Schema agents.Schema
	Action agents.Action
	// Changing is set unless every target declares the action read-only.
	Changing bool
	// Timeout bounds the wait for each target.
	Timeout time.Duration

	session   *Session
	req       Request
	query     transport.Query
	chosen    transport.Selection
	selected  time.Time
	sensitive []string
	started   atomic.Bool
}

const (
	// replyTime is added to an action's own limit for the request and the reply
	// to travel.
	replyTime = 2 * time.Second
	pingLimit = 3 * time.Second
)

// Prepare is as [Client.Prepare].
func (s *Session) Prepare(ctx context.Context, req Request) (*Plan, error) {
	if err := s.client.settle(&req); err != nil {
		return nil, err
	}
	q, err := s.client.query(req.Selection)
	if err != nil {
		return nil, err
	}
	q.GroupBy, q.TTL, q.Timeout = req.Rollout.BatchBy, req.TTL, cmp.Or(req.Timeout, q.Timeout)
	if !req.isPing() {
		q.Agent, q.Action, q.Describe = req.Agent, req.Action, true
	}
	p := &Plan{ID: protocol.NewID(), session: s, req: req, query: q}
	if p.chosen, err = s.choose(ctx, q); err != nil {
		return nil, err
	}
	p.selected = time.Now()
	p.warnOfOmissions()
	if s.client.online(req.Selection) {
		p.chosen.Nodes = slices.DeleteFunc(p.chosen.Nodes, func(e protocol.Entry) bool { return e.Instance == "" })
	}
	if len(p.chosen.Nodes)+len(p.chosen.Unsure) == 0 {
		return nil, noTargets(q, p.chosen)
	}
	if err := p.describe(); err != nil {
		return nil, err
	}
	p.failUnsupported()
	p.arrange()
	return p, nil
}

func (r *Request) isPing() bool { return r.Agent == PingAgent && r.Action == PingAction }

// settle fills in a request's defaults, and refuses what no fleet could run.
func (c *Client) settle(req *Request) (err error) {
	for _, name := range []string{req.Agent, req.Action} {
		if !protocol.ValidName(name) {
			return fmt.Errorf("%.80q is not the name of an agent or an action", name)
		}
	}
	for _, input := range slices.Sorted(maps.Keys(req.Secrets)) {
		if ref := req.Secrets[input]; !strings.HasPrefix(ref, protocol.DataScheme) {
			if _, err := secrets.ParseRef(ref); err != nil {
				return fmt.Errorf("the secret for %q: %w", input, err)
			}
		}
	}
	req.TTL = c.duration(req.TTL, config.TTL)
	r := &req.Rollout
	switch {
	case min(req.Timeout, req.TTL, req.Queue, req.DiscoveryTimeout) < 0 || r.BatchSleep != nil && *r.BatchSleep < 0:
		return errors.New("a time cannot be negative")
	case r.Canary < 0 || r.Concurrency < 0 || !r.Limit.valid() || !r.Batch.valid() || !r.MaxFailures.valid():
		return errors.New("a rollout's numbers cannot be negative, nor its percentages above 100")
	case r.Limit.set && r.Limit.n == 0:
		return errors.New("a limit of 0 leaves no target")
	case req.Detach && (r.Batch.n > 0 || r.Canary > 0 || r.Concurrency > 0 || r.BatchBy != ""):
		return errors.New("a detached call cannot go in batches: only the client may sign and send the next one")
	case req.NoRecord && (req.Detach || req.Queue > 0):
		return errors.New("a detached or queued call needs its job record")
	}
	if !r.Batch.set && !req.Detach && !req.isPing() {
		if r.Batch, err = ParseAmount(config.DefaultBatchSize.Get(c.cfg)); err != nil {
			return fmt.Errorf("default_batch_size: %w", err)
		}
	}
	if r.BatchSleep == nil {
		r.BatchSleep = new(config.DefaultBatchSleepTime.Get(c.cfg))
	}
	return nil
}

// describe reads the targets' schemas. They are untrusted and may differ, so
// the inputs are refused only if all refuse them, and the most careful reading
// of each declaration wins.
func (p *Plan) describe() error {
	req := &p.req
	p.Schema.Metadata.Name, p.Action.Name = req.Agent, req.Action
	limit := pingLimit
	if req.isPing() {
		p.Action.ReadOnly = true
		if _, err := p.Action.Check(req.Inputs); err != nil {
			return err
		}
	} else {
		var err error
		if limit, err = p.readSchemas(); err != nil {
			return err
		}
	}
	p.Timeout = cmp.Or(req.Timeout, limit+replyTime)
	switch {
	case req.Queue > 0 && len(p.sensitive) > 0:
		return fmt.Errorf("the input %q is sensitive, so it cannot be stored in a queue; pass it as a secret", p.sensitive[0])
	case req.NoRecord && p.Changing:
		p.req.NoRecord = false
	}
	return nil
}

func (p *Plan) readSchemas() (limit time.Duration, refusal error) {
	req := &p.req
	names := slices.Sorted(maps.Keys(req.Inputs))
	schemas := decodeSchemas(p.chosen.Schemas, req.Agent)
	if len(schemas) == 0 {
		p.Changing = true
		if req.Queue == 0 {
			p.sensitive = names
		}
		return p.Schema.TimeLimit(p.Action, nil), nil
	}
	accepted := false
	for _, schema := range schemas {
		action, err := schema.Action(req.Action)
		if err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		p.Changing = p.Changing || !action.ReadOnly
		for _, name := range names {
			if action.Sensitive(name) && !slices.Contains(p.sensitive, name) {
				p.sensitive = append(p.sensitive, name)
			}
		}
		checked, err := affordable(action, req.Inputs).Check(req.Inputs, slices.Sorted(maps.Keys(req.Secrets))...)
		if err != nil {
			refusal = err
			continue
		}
		limit = max(limit, schema.TimeLimit(action, checked))
		if !accepted {
			p.Schema, p.Action, accepted = schema, action, true
		}
	}
	if accepted {
		return limit, nil
	}
	return 0, refusal
}

// affordable drops the patterns that would take long to match against these
// inputs, so that one node's schema cannot stall the call. Nodes still check them.
func affordable(action agents.Action, inputs agents.Inputs) agents.Action {
	const longestPattern, mostSteps = 4 << 10, 50_000_000
	action.Input = maps.Clone(action.Input)
	for name, value := range inputs {
		input := action.Input[name]
		if input.Validation != "" && (len(input.Validation) > longestPattern || instructions(input.Validation)*int64(len(value)) > mostSteps) {
			input.Validation = ""
			action.Input[name] = input
		}
	}
	return action
}

// instructions bounds a pattern's work for each byte. It is 0 for a broken one.
func instructions(pattern string) int64 {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return 0
	}
	return int64(len(program.Inst))
}

// warnOfOmissions names what the operator asked for and will not get: a node
// that is no target has no outcome to show it.
func (p *Plan) warnOfOmissions() {
	if len(p.chosen.Nodes) == 0 {
		return
	}
	warn := p.session.client.warn
	for _, reason := range slices.Sorted(maps.Keys(p.chosen.Lacking)) {
		if reason != "" {
			warn(fmt.Sprintf("left out: %s", lacking(p.req.Agent, reason, p.chosen.Lacking[reason])))
		}
	}
	for _, name := range p.req.Filter.Identities {
		_, chosen := slices.BinarySearchFunc(p.chosen.Nodes, name, func(e protocol.Entry, name string) int { return strings.Compare(e.Identity, name) })
		if !chosen && protocol.ValidName(name) && p.req.Nodes == nil {
			warn(fmt.Sprintf("left out: %s is not a known node, or does not match", name))
		}
	}
}

func lacking(agent, reason string, count int) string {
	nodes := "1 node"
	if count != 1 {
		nodes = fmt.Sprintf("%d nodes", count)
	}
	return fmt.Sprintf("the agent %s is inactive on %s: %s", agent, nodes, reason)
}

// noTargets explains an empty selection.
func noTargets(q transport.Query, found transport.Selection) error {
	var why []string
	for _, reason := range slices.Sorted(maps.Keys(found.Lacking)) {
		if reason != "" {
			why = append(why, lacking(q.Agent, reason, found.Lacking[reason]))
		}
	}
	switch {
	case len(why) > 0:
		return fmt.Errorf("%w: %s", ErrNoTargets, strings.Join(why, "; "))
	case len(found.Lacking) > 0:
		return fmt.Errorf("%w: none has the agent %q%s", ErrNoTargets, q.Agent, suggest.Hint(q.Agent, found.Agents))
	}
	return fmt.Errorf("%w in the collective %s", ErrNoTargets, q.Collective)
}
