package caller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// longestAwait bounds the wait for nodes that a broker expects back, whatever
// that broker says.
const longestAwait = 15 * time.Second

// Select implements [transport.Session].
func (s *session) Select(ctx context.Context, q transport.Query) (transport.Matches, error) {
	if !s.isBroker && !q.Broadcast {
		s.noRoster.Do(func() {
			s.warn(fmt.Sprintf("this NATS server has no roster: discovering nodes by broadcast for %v, which cannot name those that are down", q.Wait))
		})
	}
	if !s.isBroker || q.Broadcast {
		return s.discover(ctx, q)
	}
	found, err := s.askRoster(ctx, q.Query)
	if err != nil {
		return transport.Matches{}, err
	}
	return s.decide(ctx, q, found)
}

// askRoster asks until no selected node is still expected to reconnect.
func (s *session) askRoster(ctx context.Context, q protocol.Query) (protocol.Selection, error) {
	for deadline := time.Now().Add(longestAwait); ; {
		asked := time.Now()
		found, err := Ask(ctx, s.Caller, protocol.OpSelect, q)
		if err != nil {
			return found, err
		}
		if !slices.ContainsFunc(found.Nodes, func(e protocol.Entry) bool { return e.Awaited }) || time.Now().After(deadline) {
			return found, checkEntries(found.Nodes, q)
		}
		// A large fleet is slow to list, and its broker is busy with handshakes.
		if !retry.Sleep(ctx, min(time.Second, 50*time.Millisecond+4*time.Since(asked))) {
			return found, ctx.Err()
		}
	}
}

// checkEntries keeps the broker's answer from putting anything odd in a subject,
// naming a target twice, or leaving a listed node without an outcome.
func checkEntries(entries []protocol.Entry, q protocol.Query) error {
	for i, e := range entries {
		_, listed := slices.BinarySearch(q.Names, e.Identity)
		if !protocol.ValidName(e.Identity) || e.Instance != "" && !protocol.ValidID(e.Instance) ||
			i > 0 && entries[i-1].Identity >= e.Identity || len(q.Names) > 0 && !listed {
			return fmt.Errorf("the broker's list of nodes is malformed at %.80q", e.Identity)
		}
	}
	if len(q.Names) > len(entries) && q.Filter.IsZero() {
		return fmt.Errorf("the broker accounted for only %d of the %d listed nodes", len(entries), len(q.Names))
	}
	return nil
}

func (s *session) probe(q transport.Query) transport.CallSpec {
	return transport.CallSpec{
		Call: protocol.Call{
			ID: protocol.NewID(), Mode: protocol.ModeMatch, Sender: config.Identity.Get(s.cfg),
			Collective: q.Collective, Filter: q.Filter,
		},
		Selected: time.Now(), TTL: q.TTL, Timeout: q.Timeout,
	}
}

// decide asks the connected nodes for which the roster could not tell.
func (s *session) decide(ctx context.Context, q transport.Query, found protocol.Selection) (transport.Matches, error) {
	matches := transport.Matches{Selection: found}
	order := s.probe(q)
	for _, e := range found.Nodes {
		if e.Undecided && e.Instance != "" {
			order.Fleet = append(order.Fleet, e.Identity)
			order.Live = append(order.Live, protocol.Target{Identity: e.Identity, Instance: e.Instance})
		}
	}
	if len(order.Live) == 0 {
		return matches, nil
	}
	x, err := s.open(ctx, order, false)
	if err != nil {
		return matches, err
	}
	defer x.Close(nil, true)
	if _, err := x.Send(ctx, order.Fleet); err != nil {
		return matches, err
	}
	out := map[string]bool{}
	for left := len(order.Live); left > 0; {
		select {
		case <-ctx.Done():
			return matches, ctx.Err()
		case event := <-x.Events():
			if r := event.Result; r != nil {
				left--
				out[r.Identity] = !sortMatch(&matches, r)
			}
		}
	}
	matches.Nodes = slices.DeleteFunc(matches.Nodes, func(e protocol.Entry) bool { return out[e.Identity] })
	sortUnsure(&matches)
	return matches, nil
}

// sortMatch reports whether a node said that it matches, and notes one that
// could not tell.
func sortMatch(matches *transport.Matches, r *transport.TargetResult) bool {
	if r.Outcome != protocol.OK && r.Outcome != protocol.Skipped {
		r.Message, r.Data = "asked whether it matches the filter: "+strings.TrimSuffix(r.Message, mayHaveRun), nil
		matches.Unsure = append(matches.Unsure, *r)
	}
	return r.Outcome == protocol.OK
}

func sortUnsure(matches *transport.Matches) {
	slices.SortFunc(matches.Unsure, func(a, b transport.TargetResult) int { return strings.Compare(a.Identity, b.Identity) })
}

// discover broadcasts the filter and collects the nodes that match. Listed names
// end it early, once all have answered.
func (s *session) discover(ctx context.Context, q transport.Query) (matches transport.Matches, err error) {
	order := s.probe(q)
	order.Call.Agent, order.Call.Action, order.Call.GroupBy = q.Agent, q.Action, q.GroupBy
	order.Call.Describe = q.Describe
	x, err := s.open(ctx, order, true)
	if err != nil {
		return matches, err
	}
	defer x.Close(nil, true)
	if err := x.broadcast(ctx); err != nil {
		return matches, err
	}

	d := discovery{query: q, matches: &matches, groups: map[string]int{}, schemas: map[string]bool{}, missing: map[string]bool{}}
	if err := d.expect(); err != nil {
		return matches, err
	}
	check := time.NewTimer(q.Wait)
	defer check.Stop()
	for listening := true; listening && (len(q.Names) == 0 || len(d.missing) > 0); {
		select {
		case <-ctx.Done():
			return matches, ctx.Err()
		case event := <-x.Events():
			if event.Result != nil {
				d.add(event.Result)
			}
		case <-check.C:
			// Answers that came in time count, however long they take to verify.
			listening = x.replies.stopListening()
			check.Reset(10 * time.Millisecond)
		}
	}
	d.finish(x.replies)
	return matches, nil
}

// maxSchemas bounds what one node may describe, as a broker's roster does.
const maxSchemas = 512

// A discovery builds a selection from the answers to a broadcast.
type discovery struct {
	query   transport.Query
	matches *transport.Matches
	groups  map[string]int
	schemas map[string]bool
	missing map[string]bool // Listed names that have not answered.
}

func (d *discovery) expect() error {
	names, err := filter.Parse(filter.Spec{Identities: d.query.Filter.Identities})
	if err != nil {
		return err
	}
	for _, name := range d.query.Names {
		if verdict, _ := names.Match(&filter.Node{Identity: name}); verdict == filter.Yes { // Names alone give no error.
			d.missing[name] = true
		}
	}
	return nil
}

func (d *discovery) add(r *transport.TargetResult) {
	listed := len(d.query.Names) > 0
	if listed && !d.missing[r.Identity] {
		return
	}
	delete(d.missing, r.Identity)
	var match protocol.Match
	if !sortMatch(d.matches, r) || json.Unmarshal(r.Data, &match) != nil {
		return
	}
	if d.query.Agent != "" && len(match.Schemas) == 0 && !listed {
		if d.matches.Lacking == nil {
			d.matches.Lacking = map[string]int{}
		}
		d.matches.Lacking[""]++
		return
	}
	most := maxSchemas
	if d.query.Agent != "" {
		most = 1
	}
	for _, schema := range match.Schemas[:min(len(match.Schemas), most)] {
		if !d.schemas[string(schema)] {
			d.schemas[string(schema)] = true
			d.matches.Schemas = append(d.matches.Schemas, schema)
		}
	}
	if _, ok := d.groups[match.Group]; !ok {
		d.groups[match.Group] = len(d.groups)
	}
	entry := protocol.Entry{Identity: r.Identity, Group: d.groups[match.Group]}
	d.matches.SetCapabilities(&entry, match.Capabilities)
	d.matches.Nodes = append(d.matches.Nodes, entry)
}

func (d *discovery) finish(replies *collector) {
	nodes := d.matches.Nodes
	for i := range nodes {
		nodes[i].Instance, nodes[i].Clones = replies.heardFrom(nodes[i].Identity)
	}
	for name := range maps.Keys(d.missing) {
		nodes = append(nodes, protocol.Entry{Identity: name, Unknown: true})
	}
	slices.SortFunc(nodes, func(a, b protocol.Entry) int { return strings.Compare(a.Identity, b.Identity) })
	// The values are not known here, so groups go in the order of their first nodes.
	rank := map[int]int{}
	for i, e := range nodes {
		if _, ok := rank[e.Group]; !ok {
			rank[e.Group] = len(rank)
		}
		nodes[i].Group = rank[e.Group]
	}
	d.matches.Nodes = nodes
	sortUnsure(d.matches)
}
