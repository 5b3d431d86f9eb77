package client

import (
	"context"

	"example.org/muster/filter"
)

// Matched is the roster's answer to a filter.
type Matched struct {
	// Nodes holds the nodes that match, up or down, sorted.
	Nodes []string
	// Undecided holds the nodes whose answer depends on a data function, which only they can call,
	// or on a registration that the broker has yet to fetch.
	Undecided []string
	// Explanation says why no node matches, if that is known.
	Explanation string
	// Typos describes the negated tests that look misspelt.
	Typos []string
}

// Match tests a filter against the roster, in every collective. It asks no node and gives no
// warning, so it suits a filter that is still being typed.
func (c *Client) Match(ctx context.Context, spec filter.Spec) (Matched, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return Matched{}, err
	}
	q, err := c.query(Selection{Filter: spec})
	if err != nil {
		return Matched{}, err
	}
	q.Collective = ""
	found, err := broker.Nodes(ctx, q.Query)
	matched := Matched{Explanation: found.Explanation, Typos: found.Typos}
	for _, e := range found.Nodes {
		if e.Undecided {
			matched.Undecided = append(matched.Undecided, e.Identity)
		} else {
			matched.Nodes = append(matched.Nodes, e.Identity)
		}
	}
	return matched, err
}
