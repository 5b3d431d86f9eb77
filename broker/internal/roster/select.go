package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/wire/protocol"
)

const (
	maxLacking   = 10
	maxDescribed = 64 << 20
)

// A match is a selected node. Its node is nil for a name that is not in the roster.
type match struct {
	identity  string
	node      *node
	reg       *registration // Nil if only the name is known.
	undecided bool
}

// A search is a parsed query.
type search struct {
	*protocol.Query
	whole, byName *filter.Filter
	loaded        bool
	unfetched     map[*node]bool // Those whose registrations did not arrive in time.
}

// test reports whether a node, which is nil if the roster lacks it, is selected.
func (s *search) test(identity string, n *node) (match, bool, error) {
	var reg *registration
	if n != nil {
		reg = n.reg.Load()
	}
	if reg != nil {
		verdict, err := s.whole.Match(&reg.subject)
		if verdict == filter.No && len(s.Names) == 0 {
			return match{}, false, err
		}
		if s.inCollective(reg) {
			return match{identity, n, reg, verdict == filter.Unknown}, verdict != filter.No, err
		}
		n = nil
	}
	// A node whose registration is yet to be read or fetched might match. It is safer
	// to report it than to leave it out.
	if len(s.Names) == 0 && (n == nil || s.loaded && !s.unfetched[n]) {
		return match{}, false, nil
	}
	verdict, err := s.byName.Match(&filter.Node{Identity: identity})
	return match{identity: identity, node: n}, verdict == filter.Yes, err
}

func (s *search) inCollective(reg *registration) bool {
	return s.Collective == "" || slices.Contains(reg.Registration.Collectives, s.Collective)
}

// findNode returns the node with an identity, or nil. all is sorted.
func findNode(all []*node, identity string) *node {
	byIdentity := func(n *node, name string) int { return cmp.Compare(n.identity, name) }
	if i, ok := slices.BinarySearchFunc(all, identity, byIdentity); ok {
		return all[i]
	}
	return nil
}

// testAll tests every node, in parallel chunks.
func (s *search) testAll(ctx context.Context, all []*node) ([]match, error) {
	const chunkSize = 512
	found := make([][]match, (len(all)+chunkSize-1)/chunkSize)
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range found {
		workers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("matching the filter took too long: %w", err)
			}
			for _, n := range all[i*chunkSize : min((i+1)*chunkSize, len(all))] {
				if m, ok, err := s.test(n.identity, n); err != nil {
					return err
				} else if ok {
					found[i] = append(found[i], m)
				}
			}
			return nil
		})
	}
	err := workers.Wait()
	return slices.Concat(found...), err
}

// testNamed tests the nodes that the query names.
func (s *search) testNamed(ctx context.Context, all []*node) (found []match, err error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Names))) {
		m, ok, err := s.test(name, findNode(all, name))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		} else if ok {
			found = append(found, m)
		}
	}
	return found, nil
}

// withAgent keeps the matches that have an agent, and counts the others in sel.
func withAgent(sel *protocol.RosterAnswer, matches []match, agent string) []match {
	others := map[string]bool{}
	matches = slices.DeleteFunc(matches, func(m match) bool {
		if m.reg == nil || slices.Contains(m.reg.subject.Agents, agent) {
			return false
		}
		noteLacking(sel, m.reg.Registration.Inactive[agent])
		for _, other := range m.reg.subject.Agents {
			others[other] = true
		}
		return true
	})
	if len(matches) == 0 {
		sel.Agents = slices.Sorted(maps.Keys(others))
	}
	return matches
}

// Select answers a query. It matches filters without holding the lock, so that a
// slow filter does not block other requests.
func (r *Roster) Select(ctx context.Context, q *protocol.Query) (sel protocol.RosterAnswer, err error) {
	s := search{Query: q}
	if s.whole, err = filter.Parse(q.Filter); err != nil {
		return sel, err
	}
	if s.byName, err = filter.Parse(filter.Spec{Identities: q.Filter.Identities}); err != nil {
		return sel, err
	}
	r.awaitStart(ctx)
	s.unfetched = r.awaitFetches(ctx, &s)
	r.lockAndExpire()
	all := r.all()
	s.loaded = r.isLoaded()
	r.mu.Unlock()
	if err := checkCalls(s.whole.Calls(), all); err != nil {
		return sel, err
	}

	var matches []match
	if len(q.Names) > 0 {
		matches, err = s.testNamed(ctx, all)
	} else {
		matches, err = s.testAll(ctx, all)
		if q.Agent != "" && q.Agent != protocol.PingAgent {
			matches = withAgent(&sel, matches, q.Agent)
		}
	}
	if err == nil {
		err = s.checkLooseSyntax(matches)
	}
	if err != nil {
		return sel, err
	}

	texts := r.describe(&sel, matches, q)
	for _, text := range texts {
		if q.Action != "" {
			text = oneAction(text, q.Action)
		}
		if !slices.ContainsFunc(sel.Schemas, func(s json.RawMessage) bool { return string(s) == string(text) }) {
			sel.Schemas = append(sel.Schemas, text)
		}
	}
	addCapabilities(&sel, matches)
	sel.OrdersVersions = true
	s.markMisordering(sel.Nodes, matches)
	s.explain(ctx, &sel, all)
	if q.GroupBy != "" {
		rank(sel.Nodes, matches, q.GroupBy)
	}
	return sel, nil
}

func noteLacking(sel *protocol.RosterAnswer, reason string) {
	if sel.Lacking == nil {
		sel.Lacking = map[string]int{}
	}
	// Once the limit on distinct reasons is reached, further nodes count as not
	// having the agent.
	if sel.Lacking[reason] == 0 && len(sel.Lacking) >= maxLacking-1 {
		reason = ""
	}
	sel.Lacking[reason]++
}

// describe fills in the entries, and returns the schemas that were asked for.
func (r *Roster) describe(sel *protocol.RosterAnswer, matches []match, q *protocol.Query) (texts [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, size, have := time.Now(), 0, map[protocol.Digest]bool{}
	add := func(digest protocol.Digest) {
		if have[digest] {
			return
		}
		have[digest] = true
		if s := r.schemas[digest]; s != nil && s.text != nil && size+len(s.text) <= maxDescribed {
			texts = append(texts, s.text)
			size += len(s.text)
		}
	}
	sel.Epoch, sel.Returned = r.epoch(), r.returned
	needsRegistration := testsRegistration(q)
	sel.Nodes = make([]protocol.Entry, len(matches))
	for i, m := range matches {
		sel.Nodes[i] = r.entry(m, now, q.Detail)
		if sel.Nodes[i].Instance != "" && r.cannotDescribe(m, q) {
			sel.Nodes[i].Awaited = true
		}
		if m.node != nil && m.reg == nil {
			sel.Nodes[i].Undecided = needsRegistration
		}
		switch {
		case !q.Describe || m.reg == nil:
		case q.Agent != "":
			add(m.reg.Registration.Agents[q.Agent])
		default:
			for _, agent := range m.reg.subject.Agents {
				add(m.reg.Registration.Agents[agent])
			}
		}
	}
	return texts
}

// testsRegistration reports whether a node's name is not enough to select it. The collective alone does
// not put a listed node in doubt, because such a node must be accounted for in any case.
func testsRegistration(q *protocol.Query) bool {
	beyondNames := q.Filter
	beyondNames.Identities = nil
	return !beyondNames.IsZero() || q.Collective != "" && len(q.Names) == 0
}

// cannotDescribe reports whether the roster lacks a match's registration, or the schema of the
// query's agent. Those of a connected node are being fetched from its own broker.
func (r *Roster) cannotDescribe(m match, q *protocol.Query) bool {
	if m.reg == nil {
		return !m.node.unreadable
	}
	if !q.Describe {
		return false
	}
	s := r.schemas[m.reg.Registration.Agents[q.Agent]]
	return s != nil && s.text == nil
}

func (r *Roster) entry(m match, now time.Time, detail bool) protocol.Entry {
	n := m.node
	if n == nil {
		return protocol.Entry{Identity: m.identity, Unknown: true}
	}
	e := protocol.Entry{Identity: m.identity, Undecided: m.undecided, Awaited: n.isAwaited(now)}
	if detail {
		e.Detail = &protocol.Detail{Addresses: n.addresses()}
		if m.reg != nil {
			e.Detail.Version = m.reg.Registration.Version
			e.Detail.Collectives = m.reg.Registration.Collectives
			e.Detail.Agents = m.reg.subject.Agents
			e.Detail.Bundle = m.reg.Registration.Bundle
		}
	}
	if len(n.sessions) == 0 {
		e.Since = n.seen
		return e
	}
	newest := &n.sessions[len(n.sessions)-1]
	e.Instance = newest.Instance
	if len(n.sessions) > 1 {
		e.Clones = len(n.instances()) - 1
	}
	if detail {
		e.Since, e.Detail.Broker = newest.Since, r.Broker
		if newest.via != nil {
			e.Detail.Broker = newest.via.name
		}
	}
	return e
}

// checkCalls refuses a data function, or a field of one, that no node has. Such a
// typo would otherwise select no nodes, or all of them under "not".
func checkCalls(calls []filter.Call, all []*node) error {
next:
	for _, call := range calls {
		functions, fields := map[string]bool{}, map[string]bool{}
		for _, n := range all {
			reg := n.reg.Load()
			if reg == nil {
				continue
			}
			have, ok := reg.Registration.Functions[filter.FindFunction(reg.Registration.Functions, call.Function)]
			hasField := func(field string) bool { return within(call.Field, field) }
			if ok && (have == nil || call.Field == "" || slices.ContainsFunc(have, hasField)) {
				continue next
			}
			for name := range reg.Registration.Functions {
				functions[name] = true
			}
			for _, name := range have {
				fields[name] = true
			}
		}
		if functions[filter.FindFunction(functions, call.Function)] {
			hint := suggest.Hint(call.Field, slices.Sorted(maps.Keys(fields)))
			return fmt.Errorf("the data function %s has no field %q%s", call.Function, call.Field, hint)
		} else if len(all) > 0 {
			hint := suggest.Hint(call.Function, slices.Sorted(maps.Keys(functions)))
			return fmt.Errorf("no node has the data function %q%s", call.Function, hint)
		}
	}
	return nil
}

// within reports whether a dotted path is the field itself or a path below it.
func within(path, field string) bool {
	return path == field || len(path) > len(field) && path[:len(field)+1] == field+"."
}

// rank numbers the distinct values of a fact from 0: numbers by size, then text.
func rank(entries []protocol.Entry, matches []match, fact string) {
	type value struct {
		class  int // Numbers, then text, then nodes without the fact.
		number float64
		text   string
	}
	values := make([]value, len(matches))
	for i, m := range matches {
		values[i].class = 2
		if m.reg == nil {
			continue
		}
		if v, ok := m.reg.subject.Facts.Lookup(fact); ok && v.Kind() != facts.Null {
			values[i] = value{class: 1, text: v.String()}
			if number, err := strconv.ParseFloat(v.String(), 64); err == nil {
				values[i].class, values[i].number = 0, number
			}
		}
	}
	order := func(a, b value) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.number, b.number), cmp.Compare(a.text, b.text))
	}
	distinct := slices.CompactFunc(slices.SortedFunc(slices.Values(values), order),
		func(a, b value) bool { return order(a, b) == 0 })
	for i, v := range values {
		entries[i].Group, _ = slices.BinarySearchFunc(distinct, v, order)
	}
}
