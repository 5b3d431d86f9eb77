package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// ErrNoTargets is wrapped by the error of a call that matches no node.
var ErrNoTargets = errors.New("no node matched")

// matchTimeout is how long a node may take over a filter's data functions.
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
	if q.Collective = sel.Collective; q.Collective == "" {
		q.Collective = config.MainCollective.Get(c.cfg)
	}
	if !protocol.ValidName(q.Collective) {
		return q, fmt.Errorf("%.80q is not a collective's name: use letters, digits and _ . -", q.Collective)
	}
	q.Broadcast, q.Wait = sel.Broadcast, c.duration(sel.DiscoveryTimeout, config.DiscoveryTimeout)
	q.Timeout, q.TTL = matchTimeout, config.TTL.Get(c.cfg)
	return q, nil
}

// choose runs a query, and warns of what an operator would want to know.
func (s *Session) choose(ctx context.Context, q transport.Query) (transport.Selection, error) {
	found, err := s.wire.Select(ctx, q)
	for _, e := range found.Nodes {
		if e.Clones > 0 {
			s.client.warn(fmt.Sprintf("%d connected nodes have the identity %s; only the latest to register is called", e.Clones+1, e.Identity))
		}
	}
	return found, err
}

// Found is the answer of Find. Its lists are sorted.
type Found struct {
	// Nodes are connected, and match.
	Nodes []string
	// Down would be targets too, but are not connected.
	Down []string
	// Unsure were asked to evaluate the filter, and said neither yes nor no.
	Unsure []Result
}

// Find is as [Client.Find].
func (s *Session) Find(ctx context.Context, sel Selection) (Found, error) {
	var found Found
	q, err := s.client.query(sel)
	if err != nil {
		return found, err
	}
	chosen, err := s.choose(ctx, q)
	for _, e := range chosen.Nodes {
		if e.Instance != "" {
			found.Nodes = append(found.Nodes, e.Identity)
		} else if !s.client.online(sel) {
			found.Down = append(found.Down, e.Identity)
		}
	}
	for _, r := range chosen.Unsure {
		found.Unsure = append(found.Unsure, newResult(PingAgent, PingAction, r))
	}
	return found, err
}

func (c *Client) online(sel Selection) bool {
	if sel.Online != nil {
		return *sel.Online
	}
	return config.DefaultOnline.Get(c.cfg)
}

// Schemas returns the distinct schemas that the selected nodes have of an
// agent, or of all agents if agent is empty, by name. They are the nodes' word.
func (c *Client) Schemas(ctx context.Context, sel Selection, agent string) ([]agents.Schema, error) {
	q, err := c.query(sel)
	if err != nil {
		return nil, err
	}
	q.Agent, q.Describe = agent, true
	found, err := c.Session().wire.Select(ctx, q)
	if err != nil {
		return nil, err
	}
	schemas := decodeSchemas(found.Schemas, agent)
	if len(schemas) == 0 {
		return nil, noTargets(q, found)
	}
	slices.SortStableFunc(schemas, func(a, b agents.Schema) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
	return schemas, nil
}

// decodeSchemas leaves out what does not parse: one node must not stop a call
// to the others.
func decodeSchemas(encoded []json.RawMessage, agent string) (schemas []agents.Schema) {
	for _, raw := range encoded {
		var s agents.Schema
		if json.Unmarshal(raw, &s) == nil && (agent == "" || s.Metadata.Name == agent) {
			schemas = append(schemas, s)
		}
	}
	return schemas
}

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

// Nodes lists the roster's entries for a selection, sorted. Without a
// collective it lists those of all, and it lists down nodes unless sel.Online
// says not to.
func (c *Client) Nodes(ctx context.Context, sel Selection) ([]Node, error) {
	broker, err := c.broker()
	if err != nil {
		return nil, err
	}
	q, err := c.query(sel)
	if err != nil {
		return nil, err
	}
	q.Collective, q.Detail = sel.Collective, true
	found, err := bus.Ask(ctx, broker.Link(), protocol.OpSelect, q.Query)
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, 0, len(found.Nodes))
	for _, e := range found.Nodes {
		if e.Undecided {
			return nil, errors.New("the roster cannot answer a filter with data functions; use find")
		}
		n := Node{Identity: e.Identity, Connected: e.Instance != ""}
		if e.Detail == nil || !n.Connected && sel.Online != nil && *sel.Online {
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
	return nodes, nil
}

// Forgotten says what became of each name given to Forget.
type Forgotten struct {
	Forgotten []string `json:"forgotten"`
	// Connected nodes cannot be forgotten.
	Connected []string `json:"connected"`
	Unknown   []string `json:"unknown"`
}

// Forget removes down nodes from the roster. It is for administrators.
func (c *Client) Forget(ctx context.Context, identities ...string) (Forgotten, error) {
	broker, err := c.broker()
	if err != nil {
		return Forgotten{}, err
	}
	done, err := bus.Ask(ctx, broker.Link(), protocol.OpForget, protocol.Forget{Names: identities})
	return Forgotten{
		Forgotten: append([]string{}, done.Forgotten...),
		Connected: append([]string{}, done.Connected...),
		Unknown:   append([]string{}, done.Unknown...),
	}, err
}
