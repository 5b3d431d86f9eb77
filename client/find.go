package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// matchTimeout is how long a node may take to evaluate a filter's data functions.
const matchTimeout = 12 * time.Second

// query checks a selection and fills in its defaults.
func (c *Client) query(sel Selection) (q transport.Query, err error) {
	if _, err := filter.Parse(sel.Filter); err != nil {
		return q, err
	}
	if sel.Nodes != nil && len(sel.Nodes) == 0 {
		return q, fmt.Errorf("%w: the list of nodes is empty", ErrNoTargets)
	}
	for _, name := range sel.Nodes {
		if !protocol.ValidName(name) {
			return q, fmt.Errorf("%.80q is not a node's name: use letters, digits and _ . -", name)
		}
	}
	q.Filter, q.Names = sel.Filter, slices.Compact(slices.Sorted(slices.Values(sel.Nodes)))
	q.Collective = cmp.Or(sel.Collective, config.MainCollective.Get(c.cfg))
	if !protocol.ValidName(q.Collective) {
		return q, fmt.Errorf("%.80q is not a collective's name: use letters, digits and _ . -", q.Collective)
	}
	q.Broadcast, q.Wait = sel.Broadcast, c.duration(sel.DiscoveryTimeout, config.DiscoveryTimeout)
	q.Timeout, q.TTL = matchTimeout, config.TTL.Get(c.cfg)
	return q, nil
}

// asksOnlyRoster reports whether a broker can answer the selection without asking any node.
func (sel *Selection) asksOnlyRoster() bool {
	return !sel.callsDataFunctions() && !sel.Broadcast
}

// callsDataFunctions is also true of a filter that does not parse.
func (sel *Selection) callsDataFunctions() bool {
	parsed, err := filter.Parse(sel.Filter)
	return err != nil || len(parsed.Calls()) > 0
}

// selectNodes runs a query, and warns if several nodes share an identity.
func (s *Session) selectNodes(ctx context.Context, q transport.Query) (transport.Matches, error) {
	found, err := s.transport.Select(ctx, q)
	for _, e := range found.Nodes {
		if e.Clones > 0 {
			s.client.warnOfClones(e.Identity, e.Clones+1)
		}
	}
	return found, err
}

func (c *Client) warnOfClones(identity string, instances int) {
	const format = "%d connected nodes have the identity %s; only the latest to register is called"
	c.alert(fmt.Sprintf(format, instances, identity))
}

// Found is the result of Find. Its lists are sorted.
type Found struct {
	// Nodes holds the connected nodes that match.
	Nodes []string
	// Down holds the nodes that would be targets, but are not connected.
	Down []string
	// Unknown holds those of Down that were asked for by name, and that the roster lacks.
	Unknown []string
	// Undecided holds those of Down that may not match: only the node can tell.
	Undecided []string
	// Unsure holds the nodes that were asked to evaluate the filter, and said neither yes nor
	// no.
	Unsure []Result
	// Explanation says why all these lists are empty, if that is known.
	Explanation string
}

// Find is like [Client.Find].
func (s *Session) Find(ctx context.Context, sel Selection) (Found, error) {
	var found Found
	q, err := s.client.query(sel)
	if err != nil {
		return found, err
	}
	matches, err := s.selectNodes(ctx, q)
	// If nothing matched, the answer stays empty, so that a playbook stops at a mistyped name.
	if err == nil && len(matches.Nodes) > 0 {
		err = s.addNamed(ctx, q, &matches)
	}
	if s.client.onlineOnly(sel) {
		matches.Nodes = withoutDown(matches.Nodes, sel.Filter)
	}
	for _, e := range matches.Nodes {
		if e.Instance != "" {
			found.Nodes = append(found.Nodes, e.Identity)
		} else {
			found.Down = append(found.Down, e.Identity)
		}
		if e.Unknown {
			found.Unknown = append(found.Unknown, e.Identity)
		}
		if e.Undecided {
			found.Undecided = append(found.Undecided, e.Identity)
		}
	}
	for _, r := range matches.Unsure {
		found.Unsure = append(found.Unsure, newResult(PingAgent, PingAction, r))
	}
	if len(found.Nodes)+len(found.Down)+len(found.Unsure) == 0 {
		found.Explanation = matches.Explanation
	} else {
		s.client.warnOfTypos(matches.RosterAnswer)
	}
	return found, err
}

// onlineOnly reports whether a selection leaves out the nodes that are down.
func (c *Client) onlineOnly(sel Selection) bool {
	if sel.Online != nil {
		return *sel.Online
	}
	return config.DefaultOnline.Get(c.cfg)
}
