package client

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Node is the roster's entry for one identity.
type Node struct {
	Identity  string `json:"identity"`
	Connected bool   `json:"connected"`
	// Since is when it connected or, if it is down, was last seen.
	Since       time.Time `json:"since,omitzero"`
	Version     string    `json:"version"`
	Collectives []string  `json:"collectives"`
	Agents      []string  `json:"agents"`
	// Connections is more than 1 if several nodes share the identity.
	Connections int      `json:"connections"`
	Addresses   []string `json:"addresses,omitempty"`
	Broker      string   `json:"broker,omitempty"`
}

// Nodes lists the roster's entries for a selection, sorted. If the selection names no
// collective, it covers all of them. Down nodes are included unless sel.Online is true.
func (c *Client) Nodes(ctx context.Context, sel Selection) ([]Node, error) {
	nodes, _, err := c.listNodes(ctx, sel)
	return nodes, err
}

// listNodes is [Client.Nodes]. It also returns the names in sel.Nodes that the roster lacks, which
// count as down.
func (c *Client) listNodes(ctx context.Context, sel Selection) (nodes []Node, unknown []string, err error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, nil, err
	}
	q, err := c.query(sel)
	if err != nil {
		return nil, nil, err
	}
	q.Collective, q.Detail = sel.Collective, true
	found, err := broker.Nodes(ctx, q.Query)
	if err != nil {
		return nil, nil, err
	}
	if found.Explanation != "" && !sel.Filter.IsZero() {
		c.warn(found.Explanation)
	}
	c.warnOfTypos(found)
	nodes = make([]Node, 0, len(found.Nodes))
	callsData := sel.callsDataFunctions()
	for _, e := range found.Nodes {
		n := Node{Identity: e.Identity, Connected: e.Instance != ""}
		switch {
		case e.Undecided && callsData:
			return nil, nil, errors.New("the roster cannot answer a filter with data functions; use find")
		case e.Undecided && n.Connected:
			return nil, nil, fmt.Errorf("the broker cannot tell whether %q matches; try again, or use find", e.Identity)
		case !n.Connected && sel.Online != nil && *sel.Online:
			continue
		}
		if e.Detail == nil {
			unknown = append(unknown, e.Identity)
			continue
		}
		n.Version, n.Collectives, n.Agents = e.Detail.Version, e.Detail.Collectives, e.Detail.Agents
		n.Addresses, n.Broker = e.Detail.Addresses, e.Detail.Broker
		if n.Connected {
			n.Connections = 1 + e.Clones
		}
		if e.Since != 0 {
			n.Since = e.Since.Time()
		}
		nodes = append(nodes, n)
	}
	return nodes, unknown, nil
}

// Forgotten reports what happened to each name that was given to Forget.
type Forgotten struct {
	Forgotten []string `json:"forgotten"`
	// Connected nodes cannot be forgotten.
	Connected []string `json:"connected"`
	Unknown   []string `json:"unknown"`
}

// Forget removes down nodes from the roster. It is for administrators.
func (c *Client) Forget(ctx context.Context, identities ...string) (Forgotten, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return Forgotten{}, err
	}
	done, err := broker.Forget(ctx, identities)
	if len(done.Forgotten) > 0 {
		c.sent.Store(true)
	}
	return Forgotten{
		Forgotten: append([]string{}, done.Forgotten...),
		Connected: append([]string{}, done.Connected...),
		Unknown:   append([]string{}, done.Unknown...),
	}, err
}
