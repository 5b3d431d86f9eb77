package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/rpcutilschema"
)

// A factAsker gets an inventory from the nodes themselves.
type factAsker struct {
	InventoryQuery
	session *Session
}

// The actions of rpcutil that give facts. Only the second gives classes.
const (
	someFactsAction = "get_facts"
	allFactsAction  = "inventory"
)

func (c *Client) newFactAsker(q InventoryQuery) factAsker {
	return factAsker{q, c.Session(rpcutilschema.Name+" "+someFactsAction, rpcutilschema.Name+" "+allFactsAction)}
}

// inventoryWithoutRoster discovers the nodes by broadcast, and asks them.
func (c *Client) inventoryWithoutRoster(ctx context.Context, q InventoryQuery) ([]InventoryNode, error) {
	sel := q.Selection
	sel.Online = cmp.Or(sel.Online, new(false))
	answers, err := c.newFactAsker(q).ask(ctx, sel)
	if errors.Is(err, ErrNoTargets) {
		c.warn(err.Error())
	} else if err != nil {
		return nil, err
	}
	nodes := []InventoryNode{}
	for _, n := range answers {
		if !q.OnlyDown || !n.Connected {
			nodes = append(nodes, n)
		}
	}
	sortInventory(nodes)
	return nodes, nil
}

// askListedNodes fills in the facts of the nodes that the roster listed. A down node gets the
// problem whyDown. A call is for one collective, so the nodes are asked in groups.
func (c *Client) askListedNodes(ctx context.Context, q InventoryQuery, nodes []InventoryNode, whyDown string) error {
	preferred := cmp.Or(q.Collective, config.MainCollective.Get(c.cfg))
	members := map[string][]string{}
	for _, n := range nodes {
		collective := preferred
		if len(n.Collectives) > 0 && !slices.Contains(n.Collectives, preferred) {
			collective = n.Collectives[0]
		}
		if n.Connected {
			members[collective] = append(members[collective], n.Identity)
		}
	}
	asker, answers := c.newFactAsker(q), map[string]InventoryNode{}
	for collective, names := range members {
		some, err := asker.ask(ctx, Selection{Collective: collective, Nodes: names, Online: new(false)})
		if err != nil {
			return err
		}
		maps.Copy(answers, some)
	}
	for i := range nodes {
		n := &nodes[i]
		answer, asked := answers[n.Identity]
		n.Facts, n.Classes, n.Problem = answer.Facts, answer.Classes, answer.Problem
		if !asked {
			n.Problem = whyDown
		}
	}
	return nil
}

// ask returns each selected node's answer, by identity.
func (a factAsker) ask(ctx context.Context, sel Selection) (map[string]InventoryNode, error) {
	action := allFactsAction
	if len(a.Facts) > 0 && !a.AllFacts && !a.Classes {
		action = someFactsAction
	}
	answers := map[string]InventoryNode{}
	var denied []string
	err := a.call(ctx, sel, action, func(r Result) {
		answers[r.Sender] = a.read(r)
		if r.Outcome == Denied {
			denied = append(denied, r.Sender)
		}
	})
	if err != nil || len(denied) == 0 || action == someFactsAction || len(a.Facts) == 0 || a.AllFacts {
		return answers, err
	}

	// A policy that withholds the whole inventory may still give the chosen facts.
	sel.Nodes = denied
	err = a.call(ctx, sel, someFactsAction, func(r Result) {
		if n := a.read(r); n.Problem == "" {
			n.Problem = "no classes: " + answers[r.Sender].Problem
			answers[r.Sender] = n
		}
	})
	return answers, err
}

func (a factAsker) call(ctx context.Context, sel Selection, action string, see func(Result)) error {
	req := Request{Selection: sel, Agent: rpcutilschema.Name, Action: action, Timeout: a.Timeout, NoRecord: true}
	if action == someFactsAction {
		req.Inputs = agents.Inputs{"facts": agents.Text(strings.Join(a.Facts, ","))}
	}
	_, err := a.session.Call(ctx, req, Observer{Result: func(r Result) {
		if !r.Unmatched {
			see(r)
		}
	}})
	return cmp.Or(err, ctx.Err())
}

// read turns the result of either action into a node.
func (a factAsker) read(r Result) InventoryNode {
	n := InventoryNode{Node: Node{Identity: r.Sender, Connected: r.Outcome != Down}}
	if r.Outcome != OK {
		n.Problem = string(r.Outcome) + ": " + r.Message
		return n
	}
	var reply struct {
		Values, Facts                facts.Set
		Version                      string
		Classes, Agents, Collectives []string
	}
	if err := json.Unmarshal(r.Data, &reply); err != nil {
		n.Problem = "its reply cannot be read: " + err.Error()
		return n
	}
	n.Version, n.Collectives, n.Agents = reply.Version, reply.Collectives, reply.Agents
	switch {
	case a.AllFacts:
		n.Facts = reply.Facts
	case r.Action == allFactsAction:
		n.Facts = reply.Facts.Pick(a.Facts)
	default:
		n.Facts = reply.Values.Pick(a.Facts)
	}
	if a.Classes {
		n.Classes = slices.Sorted(slices.Values(reply.Classes))
	}
	return n
}
