package playbook

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/wire/protocol"
)

// earlierSelection returns the nodes that a selection chose in an earlier attempt, if it did. Those
// that confirmed its filter then are not asked again, because steps may have changed their facts.
func (sc *scope) earlierSelection(sel *selection, s *step, spec filter.Spec) (client.Found, bool) {
	key := selectionKey(sel, s)
	nodes, ok := sc.past.selected[key]
	if !ok {
		return client.Found{}, false
	}
	found := client.Found{Nodes: slices.Clone(nodes)}
	sc.enrol(sel, spec, found)
	sc.restoreVerdicts(sel, key)
	return found, true
}

// recordSelection stores the nodes that a selection has just chosen.
func (sc *scope) recordSelection(sel *selection, s *step, found client.Found) {
	key := selectionKey(sel, s)
	if key != "" {
		sc.commit(protocol.RunSelected, client.RunPlace{Step: key}, allNodes(found))
	} else if s != nil && s.isResumable() {
		key = s.key
	}
	sc.restoreVerdicts(sel, key)
}

func (r *run) restoreVerdicts(sel *selection, key string) {
	m := r.memberships[sel]
	if m == nil || key == "" {
		return
	}
	m.key = key
	for _, node := range r.past.confirmed[key] {
		m.set(node, confirmed)
	}
}

// recordConfirmed stores which of the nodes that were asked have confirmed a filter.
func (r *run) recordConfirmed(m *membership, asked []string) {
	if nodes := m.with(confirmed, asked); m.key != "" && len(nodes) > 0 {
		r.commit(protocol.RunConfirmed, client.RunPlace{Step: m.key}, nodes)
	}
}

func allNodes(found client.Found) []string {
	nodes := slices.Concat(found.Nodes, found.Down)
	for _, result := range found.Unsure {
		nodes = append(nodes, result.Sender)
	}
	slices.Sort(nodes)
	return nodes
}

// reopen drops the earlier results of a step that is starting, except where it is done.
func (sc *scope) reopen(s *step) {
	if sc.Resume == nil || !s.isResumable() {
		return
	}
	for earlier, records := range sc.results {
		if earlier != s && earlier.within != s {
			continue
		}
		maps.DeleteFunc(records, func(node string, r record) bool {
			done := sc.past.isDone(client.RunPlace{Step: s.key}, node)
			return !done && (r.outcome != client.OK || sc.past.began(s, node))
		})
	}
}

// pending returns the targets on which a step, or its current item, is not done yet.
func (sc *scope) pending(s *step, targets client.Found) client.Found {
	if sc.Resume == nil || !s.isResumable() {
		return targets
	}
	place := sc.place(s)
	nodes := allNodes(targets)
	if kept, limited := sc.past.limited[s.key]; limited {
		// The limit chose these from all the targets, and would choose others from what is left.
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return !contains(kept, node) })
		o := sc.settings[s]
		o.rollout.Limit, o.rollout.LimitSeed = client.Amount{}, nil
		sc.settings[s] = o
	}
	left := sc.past.left(place, nodes)
	if done := len(nodes) - len(left); done > 0 {
		sc.Observer.Note(s.name, "already done on "+calltext.Count(done, "node"))
	}
	return narrow(targets, left)
}

// pendingForItem is pending for a step with for_each, which can be done for some items and not others.
func (sc *scope) pendingForItem(s *step, targets client.Found) client.Found {
	if s.forEach == nil {
		return targets
	}
	return sc.pending(s, targets)
}

// keepAgain is [scope.keep], but gives a resumed run the nodes that it was narrowed to. Those that did
// not say then whether they match the filter are asked again.
func (sc *scope) keepAgain(ctx context.Context, steps []*step) (*keptNodes, error) {
	const keptKey, doubtfulKey = "only:", "only:doubtful"
	names, recorded := sc.past.selected[keptKey]
	if !recorded {
		kept, err := sc.keep(ctx, steps)
		if kept != nil && err == nil {
			sc.commit(protocol.RunSelected, client.RunPlace{Step: doubtfulKey}, slices.Sorted(maps.Keys(kept.doubtful)))
			sc.commit(protocol.RunSelected, client.RunPlace{Step: keptKey}, kept.names)
		}
		return kept, err
	}
	kept := &keptNodes{doubtful: map[string]client.Result{}}
	m := &membership{filter: sc.Only.Filter, verdicts: map[string]verdict{}}
	if doubtful := sc.past.selected[doubtfulKey]; len(doubtful) > 0 {
		for _, result := range sc.ask(ctx, m, doubtful) {
			kept.doubtful[result.Sender] = result
		}
	}
	kept.names = slices.DeleteFunc(slices.Clone(names), m.excludes)
	if len(kept.doubtful) < len(sc.past.selected[doubtfulKey]) {
		sc.commit(protocol.RunSelected, client.RunPlace{Step: keptKey}, kept.names)
		sc.commit(protocol.RunSelected, client.RunPlace{Step: doubtfulKey}, slices.Sorted(maps.Keys(kept.doubtful)))
	}
	return kept, nil
}

// recordLimit stores the targets that a step's limit has kept.
func (sc *scope) recordLimit(s *step, kept []string) {
	if s.isResumable() && sc.settings[s].rollout.Limit.IsSet() {
		sc.commit(protocol.RunLimited, client.RunPlace{Step: s.key}, kept)
	}
}

// halfDoneFirst moves to the front the batches that hold a node whose group was cut short. Such a
// node may be out of service, so no other should be taken out before it is back. Unless the batches
// go by a fact, such nodes are packed into the first ones.
func (sc *scope) halfDoneFirst(s *step, batches [][]string) [][]string {
	if s.group == nil || len(sc.past.latest[s.key]) == 0 {
		return batches
	}
	rank := func(node string) int {
		switch b := sc.past.latest[s.key][node]; {
		case b == nil:
			return 2
		case b.ended:
			return 1
		}
		return 0
	}
	if sc.settings[s].rollout.BatchBy != "" {
		least := func(batch []string) int {
			return rank(slices.MinFunc(batch, func(a, b string) int { return rank(a) - rank(b) }))
		}
		slices.SortStableFunc(batches, func(a, b []string) int { return least(a) - least(b) })
		return batches
	}
	nodes := slices.Concat(batches...)
	slices.SortStableFunc(nodes, func(a, b string) int { return rank(a) - rank(b) })
	for i, batch := range batches {
		batches[i], nodes = slices.Sorted(slices.Values(nodes[:len(batch)])), nodes[len(batch):]
	}
	return batches
}

// metWhenEarlier reports whether an earlier attempt took a node into a group or a list of items. The
// node stays in, because the steps that ran may have changed what the when tests.
func (sc *scope) metWhenEarlier(s *step, node string) bool {
	if sc.Resume == nil || !s.isResumable() || s.testsItems() {
		return false
	}
	return sc.past.began(s, node) || sc.results[s][node].outcome == client.OK
}

// listSetAgain is [run.listSet], but gives a resumed run the list that it had.
func (r *run) listSetAgain(ctx context.Context, name string, set *selection) ([]string, error) {
	key := "list:" + name
	if members, recorded := r.past.selected[key]; recorded {
		return members, nil
	}
	members, err := r.listSet(ctx, set)
	if err == nil {
		r.commit(protocol.RunSelected, client.RunPlace{Step: key}, members)
	}
	return members, err
}

// hasSlept reports whether a sleep is done, and nothing has been run since for it to wait for.
func (sc *scope) hasSlept(s *step) bool { return s.isResumable() && sc.past.slept[s.key] && !sc.worked }

// keepChanged returns a result whose reply says changed if the step changed the node in an earlier
// attempt at the same work. The step finds nothing to change this time, but a later step that
// depends on the change, such as a restart, may never have run.
func (sc *scope) keepChanged(s *step, result client.Result) client.Result {
	if s.lastReader == nil || result.Outcome != client.OK || !sc.changedEarlier(s, result.Sender) {
		return result
	}
	var reply map[string]json.RawMessage
	if json.Unmarshal(result.Data, &reply) == nil && string(reply["changed"]) == "false" {
		reply["changed"] = json.RawMessage("true")
		result.Data, _ = json.Marshal(reply) // Every value has just been parsed.
	}
	return result
}

// changedEarlier reports whether any earlier attempt at a step changed a node. For a node that acts
// for a batch, such as a load balancer, that is in an earlier batch that shares a node with this one.
func (sc *scope) changedEarlier(s *step, node string) bool {
	place := sc.place(s)
	place.Batch = 0
	serials := sc.past.changedIn[nodePlace{place, node}]
	switch {
	case s.cleanup || s.rescues || len(serials) == 0:
		return false
	case sc.batch == nil:
		return true
	}
	return sc.batch.group.isResumable() && slices.ContainsFunc(serials, func(serial int) bool {
		earlier := sc.past.batches[serial]
		return earlier != nil && slices.ContainsFunc(earlier.nodes, sc.batch.has)
	})
}
