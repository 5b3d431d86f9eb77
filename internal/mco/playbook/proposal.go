package playbook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"example.org/muster/client"
	"example.org/muster/facts"
)

// Propose stores a proposal of those steps for which a node's policy asks for approvals, and runs no
// step. The other steps stay ordinary calls, because a node makes a proposed call only once. If a step
// needs approval and its calls cannot be known now, the error is [Problems].
func (b *Playbook) Propose(
	ctx context.Context, fleet *client.Client, o Options, opts client.ProposeOptions,
) (*client.Proposal, error) {
	if err := fleet.CheckProposals(ctx); err != nil {
		return nil, err
	}
	top, err := b.newRun(ctx, fleet, o)
	if err != nil {
		return nil, err
	}
	c := &checker{sources: b.sources}
	for _, name := range top.sensitive {
		if _, given := o.Inputs[name]; given {
			c.fail(b.inputs[name].line, "the input %q is sensitive, and every caller can read a proposal; "+
				"give the step a reference under secrets", name)
		}
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	if err := top.selectNodes(ctx, b); err != nil {
		return nil, err
	}
	p := newProposer(top, b)
	defer p.closeShipments()
	narrowed, err := p.findNodes(ctx)
	fleet.WarnOfLeftOut("proposal", p.leftOut)
	if err != nil {
		return nil, err
	}
	if top.kept != nil && len(narrowed) == 0 {
		return nil, fmt.Errorf("%w: no node is left to propose the run for", client.ErrNoTargets)
	}
	book := client.ProposedPlaybook{
		Path: filepath.ToSlash(b.file), Digest: b.Digest(), Shipped: map[string]string{}, Inputs: o.Inputs,
		Nodes: narrowed, Online: o.Fleet.Online,
	}
	var plans []*client.Plan
	afterLocal := false
	for _, s := range b.steps {
		afterLocal = afterLocal || s.local != nil
		planned, err := p.planStep(ctx, s)
		if err != nil {
			c.fail(s.line, "this step %v", err)
		}
		plans = append(plans, planned...)
		if s.file != nil && (!afterLocal || len(planned) > 0) {
			_, book.Shipped[s.key] = top.sourceDigest(s)
		}
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	if len(plans) == 0 {
		return nil, cmp.Or(p.refusal,
			errors.New("no node's policy asks for approval of any step, so there is nothing to propose"))
	}
	return fleet.ProposePlaybook(ctx, book, plans, opts)
}

// ProposedOptions returns the options with which a playbook's proposal is run.
func ProposedOptions(p *client.Proposal) Options {
	o := Options{
		Inputs: map[string]string{}, Fleet: client.Selection{Collective: p.Collective, Online: p.Playbook.Online},
		Record: Recording{Lock: p.Lock}, Proposal: p,
	}
	maps.Copy(o.Inputs, p.Playbook.Inputs)
	if len(p.Playbook.Nodes) > 0 {
		o.Only.Nodes = p.Playbook.Nodes
	}
	return o
}

// beginProposed refuses to run under a proposal with other files than the proposed ones, and tells the
// broker of a new run.
func (r *run) beginProposed(ctx context.Context, b *Playbook) error {
	if r.Proposal == nil {
		return nil
	}
	proposed := r.Proposal.Playbook
	if proposed == nil || proposed.Digest != b.Digest() {
		return fmt.Errorf("%s, or a file that it includes, is not what proposal %s has; propose it again",
			b.file, r.Proposal.ID)
	}
	for _, s := range b.steps {
		if s.file == nil || proposed.Shipped[s.key] == "" {
			continue
		}
		if _, digest := r.sourceDigest(s); digest != proposed.Shipped[s.key] {
			return fmt.Errorf("what the step %s sends is not what proposal %s has; propose it again", s.name, r.Proposal.ID)
		}
	}
	if r.rehearses() {
		return nil
	}
	return r.Proposal.NoteRun(ctx, r.id)
}

// A proposer works out, before any step has run, the calls that a run may make.
type proposer struct {
	*scope
	book *Playbook
	// nodes holds the nodes that each step may have, sorted. It has no entry for a step whose selection
	// needs what only the run knows. all holds the nodes of every entry.
	nodes map[*step][]string
	all   []string
	// leftOut has the reason for each node that a step lacks, because it did not say whether it matches.
	leftOut   map[string]string
	shipments []*shipment
	// refusal is the first refusal of a step that approvals would not lift.
	refusal error
}

func newProposer(top *scope, book *Playbook) *proposer {
	return &proposer{scope: top, book: book, nodes: map[*step][]string{}, leftOut: map[string]string{}}
}

func (p *proposer) closeShipments() {
	for _, sh := range p.shipments {
		sh.close()
	}
}

// needsRun reports whether a reference has a value only while the playbook runs.
func needsRun(r reference) bool {
	return r.leadsTo(func(r reference) bool {
		switch r.source {
		case fromInput, fromItem, fromIdentity, fromFact, fromData, fromSet, fromVariable:
			return r.among != nil && needsRun(*r.among)
		}
		return true
	})
}

// findNodes fills in nodes and all. It returns the nodes to which the run must be narrowed, so that
// one that begins to match later takes no step at all.
func (p *proposer) findNodes(ctx context.Context) (narrowed []string, err error) {
	complete := true
	for _, s := range p.book.steps {
		nodes, known, err := p.nodesOf(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("the nodes of %s: %w", s.name, err)
		}
		if known {
			p.nodes[s], p.all = nodes, union(p.all, nodes)
		}
		if s.isNarrowed() {
			narrowed, complete = union(narrowed, nodes), complete && known
		}
	}
	switch {
	case complete:
		return narrowed, nil
	case p.kept != nil:
		return p.certain(p.kept.apply(client.Found{Nodes: p.kept.names}), ""), nil
	}
	return nil, nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// nodesOf returns the nodes that a step may have. Results, conditions and limits can only leave some out.
func (p *proposer) nodesOf(ctx context.Context, s *step) (nodes []string, known bool, err error) {
	switch {
	case s.action == "" && s.group == nil:
		return nil, true, nil
	case s.nodes == nil && s.within == nil:
		return p.all, true, nil // It is in the playbook's rescue.
	case s.nodes == nil:
		nodes, known = p.nodes[s.within]
		return nodes, known, nil
	case s.nodes.from != nil:
		nodes, known = p.nodes[s.nodes.from]
		return nodes, known, nil
	}
	found, named := p.sets[s.nodes]
	if !named {
		resolve := p.resolver(s, facts.Value{}, "")
		q, err := s.nodes.query(func(r reference) (facts.Value, error) {
			if needsRun(r) {
				return facts.Value{}, errUnknown
			}
			return resolve(r)
		})
		if errors.Is(err, errUnknown) {
			return nil, false, nil
		}
		if err == nil && (q.Nodes == nil || len(q.Nodes) > 0) {
			found, err = p.session.Find(ctx, p.inFleet(q))
		}
		if err != nil {
			return nil, false, err
		}
	}
	if s.isNarrowed() {
		found = p.kept.apply(found)
	}
	return p.certain(found, "for the step "+s.name+": "), true, nil
}

// certain returns the found nodes that are known, sorted, and notes those that are unsure, unless
// they have a note already. where begins the note.
func (p *proposer) certain(found client.Found, where string) []string {
	for _, result := range found.Unsure {
		p.leftOut[result.Sender] = cmp.Or(p.leftOut[result.Sender], where+result.Message)
	}
	isUnknown := func(node string) bool { return slices.Contains(found.Unknown, node) }
	return slices.DeleteFunc(union(found.Nodes, found.Down), isUnknown)
}

// planStep returns a plan for each of a step's calls if the step needs approval, and otherwise none.
// Its error completes a sentence that starts with "this step".
func (p *proposer) planStep(ctx context.Context, s *step) (plans []*client.Plan, err error) {
	nodes, known := p.nodes[s]
	if s.action == "" || known && len(nodes) == 0 {
		return nil, nil
	}
	k := &task{scope: p.scope, step: s, options: p.settings[s]}
	requests, obstacle := p.requests(ctx, k)
	if obstacle != nil {
		// The nodes are asked with the inputs that are known, which most rules do not look at.
		req := client.Request{Selection: p.selectionOf(nodes), Agent: s.agent, Action: s.action}
		if !known {
			req.Nodes = slices.Clip(p.all)
		}
		req.Inputs, _ = s.knownInputs(p.inputs, &checker{sources: p.book.sources})
		requests = []client.Request{req}
	}
	needed, answered := false, false
	for i := 0; i < len(requests) && !needed; i++ {
		probe, err := p.session.ProbeApproval(ctx, k.withTimeout(requests[i]))
		if err != nil && !errors.Is(err, client.ErrNoTargets) {
			return nil, fmt.Errorf("cannot be tried: %w", err)
		}
		needed, answered = probe.Needed, answered || probe.Answered
		if r := probe.Refusal; r != nil && p.refusal == nil {
			p.refusal = fmt.Errorf("no step can be proposed, and the step %s would not run on %s: %s",
				s.name, r.Sender, r.Message)
		}
	}
	switch {
	case needed && obstacle != nil:
		return nil, fmt.Errorf("needs approval, but %w", obstacle)
	case !needed && (answered || obstacle != nil || k.readOnly):
		return nil, nil
	}
	// A step whose nodes are all down is proposed too, because nobody can say that it need not be.
	for _, req := range requests {
		req.ForStep(s.key)
		plan, err := k.prepare(ctx, req)
		if err == nil {
			err = plan.CheckProposable()
		}
		if err != nil {
			return nil, fmt.Errorf("needs approval, but %w", err)
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// requests returns a request for each call that a step may make. Its error says why they cannot be
// proposed.
func (p *proposer) requests(ctx context.Context, k *task) (requests []client.Request, err error) {
	s := k.step
	nodes, known := p.nodes[s]
	if !known {
		return nil, errors.New("its nodes are known only while the playbook runs")
	}
	if i := slices.IndexFunc(s.inputUses(), needsRun); i >= 0 {
		return nil, fmt.Errorf("%s is known only while the playbook runs", s.inputUses()[i])
	}
	for name, v := range s.inputs {
		if p.holdsSensitive(&v) || s.forEach != nil && p.holdsSensitive(s.forEach) {
			return nil, fmt.Errorf("its input %q is sensitive, and every caller can read a proposal", name)
		}
	}
	if s.until != nil && k.retries > 0 || p.repeatsInEachBatch(s) {
		return nil, errRepeats
	}
	items, err := p.itemsOf(s)
	if err != nil {
		return nil, err
	}
	made := map[string]bool{}
	for _, item := range items {
		k.reading, k.shared = p.newReading(s, item), nil
		calls, refused := k.prepareCalls(ctx, nodes, false)
		if len(refused) > 0 {
			return nil, fmt.Errorf("its inputs for %s cannot be filled in now: %s", refused[0].Sender, refused[0].Message)
		}
		for _, c := range calls {
			if made[c.key()] {
				return nil, errRepeats
			}
			made[c.key()], p.shipments = true, append(p.shipments, c.shipment)
			if err := c.shipment.attach(ctx, &c.Request); err != nil {
				return nil, err
			}
			requests = append(requests, c.Request)
		}
	}
	return requests, nil
}

var errRepeats = errors.New("it repeats a call, and a node makes a proposed call only once")

// repeatsInEachBatch reports whether a step of a group calls nodes outside the batch, in the same way for
// every batch.
func (p *proposer) repeatsInEachBatch(s *step) bool {
	if s.within == nil || s.nodes == nil || s.nodes.from != nil && s.nodes.from.within == s.within {
		return false
	}
	return p.settings[s.within].rollout.HasSteps() && !s.loopsOver(fromBatchNodes, fromFailedNodes, fromStepNodes)
}

// itemsOf returns every item that a step's for_each may have.
func (p *proposer) itemsOf(s *step) (items []facts.Value, err error) {
	if s.loopsOver(fromBatchNodes, fromFailedNodes, fromStepNodes) {
		list, _ := s.forEach.scalar.whole()
		nodes, known := p.all, true
		if from := cmp.Or(list.step, s.within); from != nil {
			nodes, known = p.nodes[from]
		}
		if !known {
			return nil, fmt.Errorf("%s is known only while the playbook runs", list)
		}
		for _, node := range nodes {
			items = append(items, facts.NewText(node))
		}
		return items, nil
	}
	resolve := p.resolver(s, facts.Value{}, "")
	return s.items(func(r reference) (facts.Value, error) {
		if needsRun(r) {
			return facts.Value{}, fmt.Errorf("%s is known only while the playbook runs", r)
		}
		return resolve(r)
	})
}
