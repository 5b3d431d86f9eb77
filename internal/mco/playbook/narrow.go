package playbook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/mco/calltext"
)

// A Narrowing keeps a run to some of the nodes that its steps select. The zero value keeps all.
type Narrowing struct {
	Filter filter.Spec
	// Nodes, if not nil, holds the only names that are kept.
	Nodes []string
	// Limit is the most nodes that are kept, over the whole run.
	Limit client.Amount
}

func (n Narrowing) selects() bool { return !n.Filter.IsZero() || n.Nodes != nil }

const undecidedReason = "down, and only it can tell whether it matches"

// keptNodes is the outcome of a Narrowing. It is fixed before the first step, so that every step
// has the same nodes whatever the steps change.
type keptNodes struct {
	names []string // Sorted.
	// doubtful holds the results of those that did not say whether they match the filter.
	doubtful map[string]client.Result
}

// apply returns those of the found nodes that are kept. A nil keptNodes keeps all.
func (k *keptNodes) apply(found client.Found) client.Found {
	if k == nil {
		return found
	}
	found = narrow(found, k.names)
	moveToUnsure := func(node string) bool {
		result, doubtful := k.doubtful[node]
		if doubtful {
			found.Unsure = append(found.Unsure, result)
		}
		return doubtful
	}
	// One that is down may return before the step reaches it.
	found.Nodes, found.Down = slices.DeleteFunc(found.Nodes, moveToUnsure), slices.DeleteFunc(found.Down, moveToUnsure)
	return found
}

// isNarrowed reports whether a Narrowing applies to a step's own selection. It does not apply where
// the step acts for other nodes, or where its nodes come from the results of an earlier step.
func (s *step) isNarrowed() bool {
	switch {
	case s.nodes == nil || s.nodes.from != nil:
		return false
	case s.within != nil:
		return s.nodes == s.within.nodes
	}
	return !s.loopsOver(fromFailedNodes)
}

// hasNarrowedNodes reports whether a step's nodes come from a narrowed selection: its own, its
// group's, or that of the step in its from.
func (s *step) hasNarrowedNodes() bool {
	switch {
	case s == nil:
		return false
	case s.nodes == nil:
		return s.within.hasNarrowedNodes()
	}
	return s.isNarrowed() || s.nodes.from.hasNarrowedNodes()
}

// keep works out which nodes the run is narrowed to. It returns nil if the run keeps all.
func (sc *scope) keep(ctx context.Context, steps []*step) (*keptNodes, error) {
	if !sc.Only.selects() && !sc.Only.Limit.IsSet() {
		return nil, nil
	}
	var kept *keptNodes
	var connected, undecided []string
	if sc.Only.selects() {
		found, err := sc.matching(ctx)
		if err != nil {
			return nil, fmt.Errorf("narrowing the run: %w", err)
		}
		kept = &keptNodes{names: allNodes(found), doubtful: map[string]client.Result{}}
		connected, undecided = found.Nodes, found.Undecided
		for _, node := range undecided {
			kept.doubtful[node] = unsent(node, client.Down, undecidedReason).Result
		}
		for _, result := range found.Unsure {
			kept.doubtful[result.Sender] = result
		}
	}
	ranked, err := sc.rankNodes(ctx, steps, kept)
	// The steps do not carry this filter, so they cannot ask such a node when it returns.
	if i := slices.IndexFunc(ranked, func(node string) bool { return contains(undecided, node) }); i >= 0 {
		return nil, fmt.Errorf("narrowing the run: %s is %s; rule it out with a further filter, or list the nodes by name",
			ranked[i], undecidedReason)
	}
	if err == nil && sc.confirmKept(ctx, kept, connected) {
		ranked, err = sc.rankNodes(ctx, steps, kept)
	}
	if err != nil || !sc.Only.Limit.IsSet() {
		return kept, err
	}
	kept = cmp.Or(kept, new(keptNodes))
	count := max(1, sc.Only.Limit.Floor(len(ranked)))
	kept.names = slices.Sorted(slices.Values(ranked[:min(count, len(ranked))]))
	return kept, nil
}

// matching returns the nodes that the Narrowing's filter and names select.
func (r *run) matching(ctx context.Context) (client.Found, error) {
	found, err := r.session.Find(ctx, r.inFleet(client.Selection{Filter: r.Only.Filter, Nodes: r.Only.Nodes}))
	switch {
	case err != nil:
	case isEmpty(found):
		err = fmt.Errorf("%w (%s)", client.ErrNoTargets, cmp.Or(found.Explanation, "every node is left out"))
	case len(found.Unknown) > 0:
		err = fmt.Errorf("%s is not a known node", found.Unknown[0])
	}
	return found, err
}

// confirmKept has the connected nodes confirm the Narrowing's filter, as they would in a plain call,
// because the roster can be out of date. It reports whether any did not.
func (r *run) confirmKept(ctx context.Context, kept *keptNodes, connected []string) (changed bool) {
	if r.Only.Filter.IsZero() || len(connected) == 0 {
		return false
	}
	m := &membership{filter: r.Only.Filter, verdicts: map[string]verdict{}}
	for _, result := range r.ask(ctx, m, connected) {
		kept.doubtful[result.Sender] = result
	}
	kept.names = slices.DeleteFunc(kept.names, m.excludes)
	return len(m.with(confirmed, connected)) < len(connected)
}

// rankNodes returns the kept nodes that the steps select, best first for a trial: connected nodes
// before others, then those that take the most steps, then by name. It is an error if there are none,
// unless a step that finds its nodes during the run may yet use them.
func (sc *scope) rankNodes(ctx context.Context, steps []*step, kept *keptNodes) ([]string, error) {
	complete := true
	weights := map[string]int{} // A node that is not connected has the weight 0.
	for _, s := range steps {
		if !s.isNarrowed() {
			continue
		}
		found, err := sc.preview(ctx, s.nodes)
		if errors.Is(err, errUnknown) {
			complete = false
		} else if err != nil {
			return nil, fmt.Errorf("narrowing the run: the nodes of %s: %w", s.name, err)
		}
		found = kept.apply(found)
		weight := 1
		if s.group != nil {
			weight = len(s.group.steps)
		}
		for _, node := range found.Nodes {
			weights[node] += weight
		}
		for _, node := range found.Down {
			weights[node] = 0
		}
		for _, result := range found.Unsure {
			weights[result.Sender] = 0
		}
	}
	switch {
	case len(weights) == 0 && kept == nil:
		return nil, errors.New("the limit chooses its nodes before the run starts, and no step has any yet")
	case len(weights) == 0 && (complete || sc.Only.Limit.IsSet()):
		return nil, fmt.Errorf("the run is narrowed to %s, and none is among the nodes of a step",
			calltext.Count(len(kept.names), "node"))
	}
	ranked := slices.Sorted(maps.Keys(weights))
	slices.SortStableFunc(ranked, func(a, b string) int { return cmp.Compare(weights[b], weights[a]) })
	return ranked, nil
}

// preview returns the nodes that a selection has before the first step.
func (r *run) preview(ctx context.Context, sel *selection) (client.Found, error) {
	if found, named := r.sets[sel]; named {
		return found, nil
	}
	q, err := sel.query(r.inputs.resolve)
	if err != nil || q.Nodes != nil && len(q.Nodes) == 0 {
		return client.Found{}, err
	}
	return r.session.Find(ctx, r.inFleet(q))
}
