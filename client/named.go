package client

import (
	"context"
	"slices"
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// plainNames returns the identities in a filter that are names and not patterns, sorted.
func plainNames(spec filter.Spec) (names []string) {
	for _, item := range spec.Identities {
		if name := strings.TrimSpace(item); protocol.ValidName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// missingNames returns the plain names in a filter that are not among the matches, sorted.
func missingNames(spec filter.Spec, found *transport.Matches) []string {
	names := plainNames(spec)
	if len(names) == 0 {
		return nil
	}
	present := map[string]bool{}
	for _, e := range found.Nodes {
		present[e.Identity] = true
	}
	for _, r := range found.Unsure {
		present[r.Identity] = true
	}
	return slices.DeleteFunc(names, func(name string) bool { return present[name] })
}

// addNamed accounts for the plain names in a query's filter that it did not select. A name that
// is not a known node becomes a down target. A node that lacks only the agent becomes a failed
// one. A node that fails the rest of the filter stays out.
func (s *Session) addNamed(ctx context.Context, q transport.Query, found *transport.Matches) error {
	missing := missingNames(q.Filter, found)
	if len(q.Names) > 0 || len(missing) == 0 {
		return nil
	}
	// Where every match lacks the agent, "no node matched" explains that better.
	someLackAgent := len(found.Nodes) > 0 && len(found.Lacking) > 0

	// The names are looked up without the filter, because under a broadcast a node that does not
	// match is as silent as one that does not exist.
	byName := q
	byName.Query = protocol.Query{Collective: q.Collective, Names: missing}
	named, err := s.transport.Select(ctx, byName)
	if err != nil {
		return err
	}
	var connected []string
	for _, e := range named.Nodes {
		if e.Unknown {
			found.Nodes = append(found.Nodes, protocol.Entry{Identity: e.Identity, Unknown: true})
		} else if e.Instance != "" {
			connected = append(connected, e.Identity)
		}
	}
	slices.SortFunc(found.Nodes, func(a, b protocol.Entry) int { return strings.Compare(a.Identity, b.Identity) })
	if !someLackAgent || len(connected) == 0 {
		return nil
	}

	byName.Names, byName.Filter = connected, q.Filter
	matching, err := s.transport.Select(ctx, byName)
	for _, e := range matching.Nodes {
		if e.Instance != "" {
			reason := "not sent: the agent " + q.Agent + " is not active there"
			found.Unsure = append(found.Unsure, transport.Unanswered(e.Identity, protocol.Failed, reason))
		}
	}
	return err
}

// withoutDown removes the nodes that are down. An unknown name in the filter stays, because it is
// more likely a mistake than a node that is away.
func withoutDown(entries []protocol.Entry, spec filter.Spec) []protocol.Entry {
	names := plainNames(spec)
	return slices.DeleteFunc(entries, func(e protocol.Entry) bool {
		_, named := slices.BinarySearch(names, e.Identity)
		mistyped := e.Unknown && named
		return e.Instance == "" && !mistyped
	})
}
