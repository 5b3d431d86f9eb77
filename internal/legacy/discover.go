package legacy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// placeholderInstance marks a node as connected. MCollective's protocol has no instance
// ids.
const placeholderInstance = "mcollective"

func isInvalidName(s string) bool { return !protocol.ValidName(s) }

// Select implements [transport.Session]. It broadcasts the part of the filter that Ruby
// nodes evaluate correctly, and those that answer are the candidates. Any other part is
// evaluated here, on the facts and classes that the candidates report.
func (c *Caller) Select(ctx context.Context, q transport.Query) (found transport.Matches, err error) {
	s := &search{caller: c, query: q}
	spec := q.Filter
	if q.Agent != "" && q.Names == nil {
		spec.Agents = append(slices.Clone(spec.Agents), q.Agent)
	}
	live, down, whole, err := s.discover(ctx, spec)
	if err != nil {
		return found, err
	}
	if len(live) > 0 && (!whole || q.GroupBy != "") {
		if live, err = s.matchLocally(ctx, spec, live); err != nil {
			return found, err
		}
	}
	if len(live) == 0 && q.Agent != "" && len(s.present) > 0 {
		if found.Lacking, err = s.whyInactive(ctx); err != nil {
			return found, err
		}
	}
	ranks := slices.Compact(slices.Sorted(maps.Values(s.groups)))
	for _, name := range live {
		entry := protocol.Entry{Identity: name, Instance: placeholderInstance, Group: len(ranks)}
		if value, ok := s.groups[name]; ok {
			entry.Group, _ = slices.BinarySearch(ranks, value)
		}
		found.Nodes = append(found.Nodes, entry)
	}
	for _, name := range down {
		found.Nodes = append(found.Nodes, protocol.Entry{Identity: name, Unknown: true}) // There is no roster.
	}
	slices.SortFunc(found.Nodes, func(a, b protocol.Entry) int { return strings.Compare(a.Identity, b.Identity) })
	found.Unsure = s.unsure
	if q.Describe && len(found.Nodes) > 0 {
		found.Schemas, err = c.describe(ctx, q.Agent)
	}
	return found, err
}

type search struct {
	caller  *Caller
	query   transport.Query
	unsure  []transport.TargetResult
	present []string          // The named nodes that answer, whether or not they match.
	groups  map[string]string // Each node's value of query.GroupBy.
}

// discover returns the candidates, and the named nodes that do not answer at all.
func (s *search) discover(ctx context.Context, spec filter.Spec) (live, down []string, whole bool, err error) {
	identities, err := filter.Parse(filter.Spec{Identities: spec.Identities})
	if err != nil {
		return nil, nil, false, err
	}
	excluded := func(name string) bool {
		verdict, _ := identities.Match(&filter.Node{Identity: name}) // Only data functions fail.
		return verdict != filter.Yes
	}
	ping := func(test wire.Filter, names []string) ([]string, error) {
		answers, err := s.ask(ctx, wire.Ping(), test, names, s.query.Wait)
		return slices.DeleteFunc(slices.Sorted(maps.Keys(answers)), excluded), err
	}
	names := s.query.Names
	if names == nil && !slices.ContainsFunc(spec.Identities, isInvalidName) {
		names = slices.Compact(slices.Sorted(slices.Values(spec.Identities)))
	}
	spec.Identities = nil
	test, whole := wire.WriteFilter(spec)
	if names == nil {
		live, err = ping(test, nil)
		return live, nil, whole, err
	}

	// A node that does not match stays silent. To tell it from a node that is down, the named
	// nodes are first pinged without the filter.
	names = slices.DeleteFunc(slices.Clone(names), excluded)
	if len(names) == 0 {
		return nil, nil, whole, nil
	}
	live, err = ping(wire.Filter{}, names)
	s.present = live
	down = slices.DeleteFunc(names, func(name string) bool { _, up := slices.BinarySearch(live, name); return up })
	if err == nil && len(live) > 0 && !spec.IsZero() {
		live, err = ping(test, live)
	}
	return live, down, whole, err
}

// whyInactive asks the named nodes why they lack the agent, and counts them by reason.
// Only Muster's nodes give one.
func (s *search) whyInactive(ctx context.Context) (map[string]int, error) {
	const action = "agent_inventory"
	answers, err := s.ask(ctx, wire.Call{Agent: "rpcutil", Action: action}, wire.Filter{}, s.present, s.query.Wait)
	counts := map[string]int{}
	for name := range answers {
		var inventory struct {
			Inactive map[string]string `json:"inactive_agents"`
		}
		problem := read(answers, name, action, &inventory)
		if reason := inventory.Inactive[s.query.Agent]; problem == nil && reason != "" {
			counts[reason]++
		}
	}
	return counts, err
}

// ask collects answers until every named node has given one, or for as long as wait.
func (s *search) ask(
	ctx context.Context, call wire.Call, test wire.Filter, sortedNames []string, wait time.Duration,
) (map[string]wire.Answer, error) {
	var mu sync.Mutex
	answers, complete := map[string]wire.Answer{}, make(chan struct{})
	q, err := s.caller.prepare(ctx, protocol.NewID(), s.query.Collective, s.query.TTL, call, func(sender string, a wire.Answer) {
		mu.Lock()
		defer mu.Unlock()
		_, named := slices.BinarySearch(sortedNames, sender)
		if _, repeated := answers[sender]; !repeated && (named || sortedNames == nil) {
			answers[sender] = a
			if len(answers) == len(sortedNames) {
				close(complete)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	defer q.close()
	if _, err := q.send(ctx, test, sortedNames); err != nil {
		return nil, err
	}
	select {
	case <-complete:
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(answers), nil
}

// matchLocally returns the candidates that match all of spec.
func (s *search) matchLocally(ctx context.Context, spec filter.Spec, candidates []string) (matching []string, err error) {
	test, err := filter.Parse(spec)
	if err != nil {
		return nil, err
	}
	inventories, err := s.ask(
		ctx, wire.Call{Agent: "rpcutil", Action: "inventory"}, wire.Filter{}, candidates, s.query.Timeout,
	)
	if err != nil {
		return nil, err
	}
	// Each data function is asked of all candidates, once one of them needs it.
	results := map[filter.Call]map[string]wire.Answer{}
	lookUp := func(name string, call filter.Call) (facts.Value, bool, error) {
		field := call.Field
		call.Field = ""
		if _, asked := results[call]; !asked && err == nil {
			inputs := agents.Inputs{"source": agents.Text(call.Function)}
			if call.Argument != "" {
				inputs["query"] = agents.Text(call.Argument)
			}
			results[call], err = s.ask(
				ctx, wire.Call{Agent: "rpcutil", Action: "get_data", Inputs: inputs}, wire.Filter{}, candidates,
				s.query.Timeout,
			)
		}
		var result facts.Set
		problem := read(results[call], name, "get_data", &result)
		value, found := result.Lookup(field)
		return value, found, problem
	}

	s.groups = map[string]string{}
	for _, name := range candidates {
		var inventory struct {
			Facts           facts.Set
			Classes, Agents []string
		}
		verdict, problem := filter.No, read(inventories, name, "inventory", &inventory)
		if problem == nil {
			verdict, problem = test.Match(&filter.Node{
				Identity: name, Facts: inventory.Facts, Classes: inventory.Classes, Agents: inventory.Agents,
				Data: func(call filter.Call) (facts.Value, bool, error) { return lookUp(name, call) },
			})
		}
		if problem != nil {
			outcome := protocol.Failed
			if unread, ok := errors.AsType[*lookupError](problem); ok {
				outcome = unread.outcome
			}
			result := transport.Unanswered(name, outcome, problem.Error())
			if outcome == protocol.Denied {
				result.Status = agents.Failed
			}
			s.unsure = append(s.unsure, result)
		} else if verdict == filter.Yes {
			matching = append(matching, name)
			if value, ok := inventory.Facts.Lookup(s.query.GroupBy); ok && s.query.GroupBy != "" {
				s.groups[name] = value.String()
			}
		}
	}
	return matching, err
}

type lookupError struct {
	outcome        protocol.Outcome
	action, reason string
}

func (e *lookupError) Error() string {
	return fmt.Sprintf("not run: on MCollective's protocol this selection needs rpcutil %s: %s", e.action, e.reason)
}

func read[T any](answers map[string]wire.Answer, name, action string, outputs *T) error {
	a, answered := answers[name]
	if !answered {
		return &lookupError{protocol.Failed, action, "no answer"}
	}
	if a.Outcome != protocol.OK {
		return &lookupError{a.Outcome, action, a.Message}
	}
	if err := json.Unmarshal(a.Data, outputs); err != nil {
		return &lookupError{protocol.Failed, action, err.Error()}
	}
	return nil
}
