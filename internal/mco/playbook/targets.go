package playbook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.org/muster/client"
	"example.org/muster/facts"
)

// targets returns the nodes of a step.
func (sc *scope) targets(ctx context.Context, s *step) (client.Found, error) {
	switch {
	case s.nodes == nil && sc.batch == nil:
		return client.Found{Nodes: sc.remaining()}, nil
	case s.nodes == nil:
		return client.Found{Nodes: sc.batchNodes(s)}, nil
	}
	var err error
	found, named := sc.sets[s.nodes]
	if !named {
		found, err = sc.find(ctx, s.nodes, s)
	}
	if s.hasNarrowedNodes() {
		found = sc.kept.apply(found)
	}
	if sc.rescuing && sc.batch == nil && sc.onCohort(s) {
		found = narrow(found, sc.remaining())
	}
	return found, err
}

func isEmpty(found client.Found) bool { return len(found.Nodes)+len(found.Down)+len(found.Unsure) == 0 }

// narrow returns those of the found nodes that are in a sorted list.
func narrow(found client.Found, list []string) client.Found {
	unlisted := func(node string) bool {
		_, listed := slices.BinarySearch(list, node)
		return !listed
	}
	return client.Found{
		Nodes:  slices.DeleteFunc(slices.Clone(found.Nodes), unlisted),
		Down:   slices.DeleteFunc(slices.Clone(found.Down), unlisted),
		Unsure: slices.DeleteFunc(slices.Clone(found.Unsure), func(r client.Result) bool { return unlisted(r.Sender) }),
	}
}

// find selects nodes now. s is nil for a named set.
func (sc *scope) find(ctx context.Context, sel *selection, s *step) (found client.Found, err error) {
	resolve := sc.resolver(s, facts.Value{}, "")
	q, err := sel.query(resolve)
	var undecided []client.Result
	if err == nil && sel.from != nil {
		q.Nodes, undecided, err = sc.applyWhere(ctx, s, sel, sc.earlierNodes(s, sel, q.Nodes))
	}
	if err != nil {
		return found, err
	}
	if earlier, ok := sc.earlierSelection(sel, s, q.Filter); ok {
		return earlier, nil
	}
	switch {
	case q.Nodes != nil && len(q.Nodes) == 0:
	case sel.from != nil && q.Filter.IsZero() && sel.online == nil:
		// The broker is not asked, so that a clean-up step can start while it is unreachable.
		found.Nodes = q.Nodes
	default:
		found, err = sc.findFor(ctx, s, sc.inFleet(q))
		sc.enrol(sel, q.Filter, found)
	}
	found.Unsure = append(found.Unsure, undecided...)
	if err == nil && isEmpty(found) && !sel.optional {
		err = errors.New("no node matched; add optional: true if that can be right")
		if found.Explanation != "" {
			err = fmt.Errorf("no node matched (%s); add optional: true if that can be right", found.Explanation)
		}
	}
	if err == nil {
		sc.recordSelection(sel, s, found)
	}
	return found, err
}

// findFor asks for a selection's nodes. If a step is about to call them, the question about its action
// travels with that one. A run without a record may have no roster, so that each would be a broadcast.
func (r *run) findFor(ctx context.Context, s *step, q client.Selection) (found client.Found, err error) {
	if s == nil || s != r.current || s.action == "" || r.recorder == nil {
		return r.session.Find(ctx, q)
	}
	found, r.preselection, err = r.session.FindFor(ctx, q, s.agent, s.action)
	return found, err
}

// inFleet gives a selection's query the run's collective, discovery method and default for Online.
func (r *run) inFleet(q client.Selection) client.Selection {
	whole := r.Fleet
	whole.Filter, whole.Nodes = q.Filter, q.Nodes
	if q.Online != nil {
		whole.Online = q.Online
	}
	return whole
}

// earlierNodes returns the nodes that a selection's from key selects. If listed is not
// nil, it returns only nodes in that list.
func (sc *scope) earlierNodes(s *step, sel *selection, listed []string) []string {
	slices.Sort(listed)
	return slices.DeleteFunc(sc.nodesFrom(s, sel.from, sel.outcomes...), func(node string) bool {
		_, isListed := slices.BinarySearch(listed, node)
		return listed != nil && !isListed
	})
}
