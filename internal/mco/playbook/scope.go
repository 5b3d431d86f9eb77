package playbook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/filter"
)

// A scope is where steps run: the top of the playbook, or one batch of a group.
// It gives their references and selections a meaning.
type scope struct {
	*run
	outer   *scope // Nil at the top, as is batch.
	batch   *batch
	results results
	cleanup bool // The steps are under always.
}

// A batch is one turn of a group. Its targets are sorted.
type batch struct {
	client.Batch
	tally *tally // The group's.
}

func (b *batch) has(node string) bool {
	_, found := slices.BinarySearch(b.Targets, node)
	return found
}

// batchNodes returns the batch's nodes that have not failed or, for the group's
// always steps, all of them.
func (sc *scope) batchNodes(s *step) []string {
	if s.cleanup || sc.DryRun {
		return sc.batch.Targets
	}
	return slices.DeleteFunc(slices.Clone(sc.batch.Targets), func(node string) bool { return sc.batch.tally.failed[node] })
}

// results holds what later steps can ask about earlier ones, by step and node.
type results map[*step]map[string]record

type record struct {
	outcome client.Outcome
	reply   facts.Set // Only if the playbook reads it.
	unread  error     // Why the reply cannot be read.
}

func (all results) put(s *step, result client.Result) {
	next := record{outcome: result.Outcome}
	if s.repliesUsed {
		next.unread = next.reply.UnmarshalJSON(result.Data)
	}
	all.merge(s, result.Sender, next)
}

// merge keeps a node's last record in a step that runs several times, except that
// one which is not ok stays.
func (all results) merge(s *step, node string, next record) {
	if all[s] == nil {
		all[s] = map[string]record{}
	}
	if last, ok := all[s][node]; !ok || last.outcome == client.OK {
		all[s][node] = next
	}
}

func (all results) add(more results) {
	for s, records := range more {
		for node, next := range records {
			all.merge(s, node, next)
		}
	}
}

// records returns a step's results. In a group, those of its own steps are this batch's.
func (sc *scope) records(s *step) map[string]record {
	if sc.outer != nil && s.within != sc.batch.tally.step {
		return sc.outer.records(s)
	}
	return sc.results[s]
}

// resolver answers the references of a step, for one item and one target.
func (sc *scope) resolver(s *step, item facts.Value, target string) resolver {
	return func(r reference) (facts.Value, error) {
		switch r.source {
		case fromRunID:
			return facts.NewText(sc.id), nil
		case fromBatchNodes:
			return textList(sc.batchNodes(s)), nil
		case fromBatchNumber:
			return facts.NewInt(int64(sc.batch.Number)), nil
		case fromItem:
			return follow(item, r)
		case fromIdentity:
			return facts.NewText(target), nil
		case fromStepNodes:
			return textList(nodesWith(sc.records(r.step), client.OK)), nil
		case fromOwnReply:
			return sc.replyField(r, target)
		case fromSharedReply:
			return sc.sharedField(r)
		}
		return sc.inputs.resolve(r)
	}
}

func textList(texts []string) facts.Value {
	items := make([]facts.Value, len(texts))
	for i, text := range texts {
		items[i] = facts.NewText(text)
	}
	return facts.NewList(items...)
}

func nodesWith(records map[string]record, outcomes ...client.Outcome) []string {
	nodes := slices.AppendSeq([]string{}, maps.Keys(records))
	slices.Sort(nodes)
	return slices.DeleteFunc(nodes, func(node string) bool { return !slices.Contains(outcomes, records[node].outcome) })
}

func (sc *scope) replyField(r reference, node string) (facts.Value, error) {
	if sc.DryRun {
		return facts.Value{}, errUnknown
	}
	earlier, ok := sc.records(r.step)[node]
	if !ok {
		return facts.Value{}, fmt.Errorf("%s: the step did not run on %s", r, node)
	}
	if earlier.unread != nil {
		return facts.Value{}, fmt.Errorf("%s: the reply of %s cannot be read: %w", r, node, earlier.unread)
	}
	value, ok := earlier.reply.Lookup(r.path)
	if !ok {
		return value, fmt.Errorf("%s: the reply of %s has no such field", r, node)
	}
	return value, nil
}

// sharedField returns the value on which all the step's ok replies agree.
func (sc *scope) sharedField(r reference) (shared facts.Value, err error) {
	nodes := nodesWith(sc.records(r.step), client.OK)
	if len(nodes) == 0 && !sc.DryRun {
		return shared, fmt.Errorf("%s: no node was ok in that step", r)
	} else if sc.DryRun {
		return shared, errUnknown
	}
	for i, node := range nodes {
		value, err := sc.replyField(r, node)
		if err != nil {
			return shared, err
		}
		if i > 0 && value != shared {
			return shared, fmt.Errorf("%s: the replies of %s and %s differ", r, nodes[0], node)
		}
		shared = value
	}
	return shared, nil
}

// targets returns the nodes of a step.
func (sc *scope) targets(ctx context.Context, s *step) (client.Found, error) {
	if s.nodes == nil {
		return client.Found{Nodes: sc.batchNodes(s)}, nil
	}
	if found, named := sc.sets[s.nodes]; named {
		return found, nil
	}
	return sc.find(ctx, s.nodes, s)
}

// find selects nodes now. s is nil for a named set.
func (sc *scope) find(ctx context.Context, sel *selection, s *step) (found client.Found, err error) {
	resolve := sc.resolver(s, facts.Value{}, "")
	q, err := sel.query(resolve)
	if err == nil && sel.from != nil {
		q.Nodes, err = sc.earlierNodes(sel, q.Nodes, resolve)
	}
	if err != nil {
		return found, err
	}
	switch {
	case q.Nodes != nil && len(q.Nodes) == 0:
	case sel.from != nil && q.Filter.IsZero() && sel.online == nil:
		// With nothing to ask the broker, a clean-up can start while it is away.
		found.Nodes = q.Nodes
	default:
		whole := sc.Fleet
		whole.Filter, whole.Nodes = q.Filter, q.Nodes
		if q.Online != nil {
			whole.Online = q.Online
		}
		found, err = sc.session.Find(ctx, whole)
	}
	if err == nil && len(found.Nodes)+len(found.Down)+len(found.Unsure) == 0 && !sel.optional {
		err = errors.New("no node matched; add optional: true if that can be right")
	}
	return found, err
}

// earlierNodes returns the nodes that from means, among those listed if any are.
func (sc *scope) earlierNodes(sel *selection, listed []string, resolve resolver) (nodes []string, err error) {
	var where *filter.Filter
	if sel.where != nil && !sc.DryRun {
		if where, err = sel.where.parse(resolve); err != nil {
			return nil, err
		}
	}
	slices.Sort(listed)
	records := sc.records(sel.from)
	var unread []string
	nodes = slices.DeleteFunc(nodesWith(records, sel.outcomes...), func(node string) bool {
		if where != nil && records[node].unread != nil {
			unread = append(unread, node)
		}
		_, isListed := slices.BinarySearch(listed, node)
		return listed != nil && !isListed || !holdsFor(where, records[node].reply)
	})
	if unread != nil {
		return nil, fmt.Errorf("where cannot read the replies of %s: %w", strings.Join(unread, ", "), records[unread[0]].unread)
	}
	return nodes, nil
}
