package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/facts"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// An InventoryQuery says what [Client.Inventory] reports of which nodes.
type InventoryQuery struct {
	// Selection is as for [Client.Nodes]. With Broadcast, the roster is not used.
	Selection
	// Facts holds the names or dotted paths of facts. AllFacts asks for every fact instead.
	Facts    []string
	AllFacts bool
	// Classes also asks for the nodes' classes.
	Classes bool
	// OnlyDown leaves the connected nodes out.
	OnlyDown bool
	// Timeout limits the wait for each node, if the nodes are asked.
	Timeout time.Duration
}

// An InventoryNode is a node with its facts. Where there is no roster, its Node has Identity and
// Connected. It also has Version, Collectives and Agents, unless only some facts were asked for.
type InventoryNode struct {
	Node
	// Facts holds each chosen fact under its path, or else all facts. A chosen fact that the node
	// lacks, or that is null, is left out.
	Facts   facts.Set `json:"facts"`
	Classes []string  `json:"classes,omitempty"`
	// Problem says why the node's facts or classes are unknown. It is empty if they are known.
	Problem string `json:"problem,omitempty"`
}

// Inventory lists the selected nodes with their facts, sorted by identity.
//
// Administrators and auditors get the facts from the roster, which has the last known facts of
// down nodes too. For other callers, and where the server gives no facts, the connected nodes are
// asked under their policies. A node that gives nothing is listed with its Problem.
func (c *Client) Inventory(ctx context.Context, q InventoryQuery) ([]InventoryNode, error) {
	if err := CheckFactPaths(q.Facts); err != nil {
		return nil, err
	}
	broker, err := c.transport.Broker()
	if err != nil || !broker.KeepsJobs() || q.Broadcast {
		return c.inventoryWithoutRoster(ctx, q)
	}
	listed, unknown, err := c.listNodes(ctx, q.Selection)
	if err != nil {
		return nil, err
	}
	nodes := make([]InventoryNode, 0, len(listed)+len(unknown))
	for _, n := range listed {
		if !q.OnlyDown || !n.Connected {
			nodes = append(nodes, InventoryNode{Node: n})
		}
	}
	if len(q.Facts) > 0 || q.AllFacts || q.Classes {
		err = readRosterFacts(ctx, broker, q, nodes)
	}
	if errors.Is(err, transport.ErrNoFacts) {
		err = c.askListedNodes(ctx, q, nodes, "not connected, and "+err.Error())
	}
	if err != nil {
		return nil, err
	}
	for _, name := range unknown {
		nodes = append(nodes, InventoryNode{Node: Node{Identity: name}, Problem: "not in the roster"})
	}
	sortInventory(nodes)
	return nodes, nil
}

// NodeInventory returns all of one node's facts, classes and agents, as [Client.Inventory] does.
func (c *Client) NodeInventory(ctx context.Context, identity string) (InventoryNode, error) {
	sel := Selection{Nodes: []string{identity}}
	nodes, err := c.Inventory(ctx, InventoryQuery{Selection: sel, AllFacts: true, Classes: true})
	if err != nil {
		return InventoryNode{}, err
	}
	if len(nodes) != 1 {
		return InventoryNode{}, fmt.Errorf("%w: %s", ErrNoTargets, identity)
	}
	return nodes[0], nil
}

// CheckFactPaths returns an error unless the paths can be asked for together. A node takes them
// as one list between commas, and ignores the spaces around each.
func CheckFactPaths(paths []string) error {
	if len(paths) > protocol.MaxFactPaths {
		return fmt.Errorf("at most %d facts can be named", protocol.MaxFactPaths)
	}
	for i, path := range paths {
		switch {
		case path == "":
			return errors.New("a fact's name is empty")
		case strings.ContainsAny(path, ",\r\n") || path != strings.TrimSpace(path):
			return fmt.Errorf("the fact %.80q cannot be listed: it has a comma, a line break or a space at an end", path)
		case slices.Contains(paths[:i], path):
			return fmt.Errorf("the fact %.80q is named twice", path)
		}
	}
	return nil
}

func sortInventory(nodes []InventoryNode) {
	slices.SortFunc(nodes, func(a, b InventoryNode) int { return strings.Compare(a.Identity, b.Identity) })
}

// readRosterFacts fills in the nodes' facts and classes from the roster.
func readRosterFacts(ctx context.Context, broker transport.Broker, q InventoryQuery, nodes []InventoryNode) error {
	question := protocol.FactsQuery{Paths: q.Facts, All: q.AllFacts, Classes: q.Classes}
	for _, n := range nodes {
		question.Names = append(question.Names, n.Identity)
	}
	return broker.Facts(ctx, question, func(i int, known protocol.NodeFacts) {
		n := &nodes[i]
		n.Problem = known.Problem
		if n.Problem != "" {
			return
		}
		n.Classes = slices.Sorted(slices.Values(known.Classes))
		if err := n.Facts.UnmarshalJSON(known.Facts); err != nil {
			n.Problem = "its facts cannot be read: " + err.Error()
		}
	})
}
