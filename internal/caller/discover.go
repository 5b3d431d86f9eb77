package caller

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// discover broadcasts the filter and collects the nodes that match. Listed names
// end it early, once all have answered.
func (s *session) discover(ctx context.Context, q transport.Query) (matches transport.Matches, err error) {
	order := s.matchCall(q)
	order.Call.Agent, order.Call.Action, order.Call.GroupBy = q.Agent, q.Action, q.GroupBy
	order.Call.Describe = q.Describe
	x, err := s.open(ctx, order, true)
	if err != nil {
		return matches, err
	}
	defer x.Close(nil, true)
	if s.isBroker {
		// The epoch lets a call find the targets that reconnect. Discovery works without it.
		now, _ := bus.AskWithin(ctx, s.link, pollTimeout, protocol.OpPresence, protocol.PresenceQuery{})
		matches.Epoch = now.Epoch
	}
	if err := x.broadcast(ctx); err != nil {
		return matches, err
	}

	d := discovery{
		query: q, matches: &matches, groups: map[string]int{}, schemas: map[string]bool{},
		missing: map[string]bool{},
	}
	if err := d.expect(); err != nil {
		return matches, err
	}
	check := time.NewTimer(q.Wait)
	defer check.Stop()
	var caughtUp sync.Once
	for listening := true; listening && (len(q.Names) == 0 || len(d.missing) > 0); {
		select {
		case <-ctx.Done():
			return matches, ctx.Err()
		case event := <-x.Events():
			if event.Result != nil {
				d.add(event.Result)
			}
		case <-check.C:
			// Answers that reached the server in time count, however long they take to
			// arrive and to verify.
			caughtUp.Do(func() {
				if conn, err := s.link.Current(); err == nil {
					_ = conn.CatchUp(ctx, pollTimeout) // If the link has stalled, no more will come.
				}
			})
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
	if !recordMatch(d.matches, r) || json.Unmarshal(r.Data, &match) != nil {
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
		nodes[i].Instance, nodes[i].Clones = replies.instanceOf(nodes[i].Identity)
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
