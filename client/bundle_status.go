package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// BundleStatus says which bundles some nodes have. It is the broker's word, and asks no node.
type BundleStatus struct {
	// Nodes is sorted by identity, and includes those that are down.
	Nodes []NodeBundle `json:"nodes"`
	// Bundles holds all that the broker keeps, the latest first.
	Bundles []KeptBundle `json:"bundles"`
}

// A NodeBundle is a node's bundle, as it last registered that.
type NodeBundle struct {
	Identity  string `json:"identity"`
	Connected bool   `json:"connected"`
	// Serial is 0 for a node that uses its own files.
	Serial    uint64    `json:"serial"`
	Digest    string    `json:"digest,omitempty"`
	Signer    string    `json:"signer,omitempty"`
	Installed time.Time `json:"installed,omitzero"`
	// Due is the serial of the latest bundle that is for this node, and that is current or that
	// another node has. Behind is true if the node lacks its content.
	Due    uint64 `json:"due"`
	Behind bool   `json:"behind"`
	// Reason says why the node is behind. It may be the node's own text.
	Reason string `json:"reason,omitempty"`
}

// A KeptBundle is a push in the broker's history.
type KeptBundle struct {
	Serial     uint64      `json:"serial"`
	Digest     string      `json:"digest"`
	Size       int64       `json:"size"`
	Signer     string      `json:"signer"`
	Issued     time.Time   `json:"issued"`
	Reason     string      `json:"reason,omitempty"`
	Collective string      `json:"collective"`
	Filter     filter.Spec `json:"filter"`
	State      BundleState `json:"state"`
}

// A BundleState says what became of a push.
type BundleState string

// The states of a kept bundle.
const (
	// BundleCurrent means that it is the latest for its filter that reached every connected target.
	BundleCurrent BundleState = "current"
	// BundleReplaced means that a later one for the same filter has done so.
	BundleReplaced BundleState = "replaced"
	// BundleIncomplete means that its push is under way, or did not reach every connected target.
	BundleIncomplete BundleState = "incomplete"
)

// Behind returns the nodes that lack a bundle which is for them.
func (s BundleStatus) Behind() []NodeBundle {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n NodeBundle) bool { return !n.Behind })
}

// BundleStatus returns the bundles of the selected nodes. Its error wraps [ErrNoTargets] if there
// are none.
func (c *Client) BundleStatus(ctx context.Context, sel Selection) (BundleStatus, error) {
	_, entries, list, err := c.surveyBundles(ctx, sel)
	if err != nil {
		return BundleStatus{}, err
	}
	status := BundleStatus{Bundles: []KeptBundle{}}
	for _, k := range slices.Backward(list.kept) {
		status.Bundles = append(status.Bundles, k.describe())
	}
	for _, e := range entries {
		status.Nodes = append(status.Nodes, list.describeNode(e))
	}
	return status, nil
}

// surveyBundles returns the roster's entries for a selection, each with its Detail, and the
// broker's bundles with the one that is due for each of those nodes.
func (c *Client) surveyBundles(
	ctx context.Context, sel Selection,
) (broker transport.Broker, entries []protocol.Entry, list bundleList, err error) {
	if broker, _, err = c.bundles(ctx, protocol.BundleListQuery{}); err != nil {
		return nil, nil, list, err
	}
	q, err := c.query(sel)
	if err != nil {
		return nil, nil, list, err
	}
	matches, err := c.Session().selectNodes(ctx, q)
	if err != nil {
		return nil, nil, list, err
	}
	var names []string
	for _, e := range matches.Nodes {
		if e.Unknown {
			c.warn(e.Identity + " is not a known node of the collective " + q.Collective)
		} else if e.Instance != "" || sel.Online == nil || !*sel.Online {
			names = append(names, e.Identity)
		}
	}
	for _, r := range matches.Unsure {
		names = append(names, r.Identity)
	}
	if len(names) == 0 {
		return nil, nil, list, noTargets(q, matches)
	}
	c.warnOfTypos(matches.RosterAnswer)
	found, err := broker.Nodes(ctx, protocol.Query{Names: names, Detail: true})
	if err != nil {
		return nil, nil, list, err
	}
	entries = slices.DeleteFunc(found.Nodes, func(e protocol.Entry) bool { return e.Detail == nil })
	_, list, err = c.bundles(ctx, protocol.BundleListQuery{Nodes: names})
	return broker, entries, list, err
}

func (k keptBundle) describe() KeptBundle {
	state := BundleIncomplete
	if len(k.Current) > 0 {
		state = BundleCurrent
	} else if len(k.Released) > 0 {
		state = BundleReplaced
	}
	// A bundle that went to a canary first is better described by its later, wider push.
	scope := k.Scope()
	if len(k.Released) > 0 {
		scope = k.Released[len(k.Released)-1]
	}
	return KeptBundle{
		Serial: k.Serial, Digest: k.Digest.String(), Size: k.Size, Signer: k.Signer, Issued: k.Issued.Time(),
		Reason: k.Reason, Collective: scope.Collective, Filter: scope.Filter, State: state,
	}
}

func (l bundleList) describeNode(e protocol.Entry) NodeBundle {
	has := e.Detail.Bundle
	n := NodeBundle{Identity: e.Identity, Connected: e.Instance != "", Serial: has.Serial, Due: l.due[e.Identity]}
	if has.Serial > 0 {
		n.Digest, n.Signer, n.Installed = has.Digest.String(), has.Signer, has.Installed.Time()
	}
	due, _ := l.find(n.Due)
	n.Behind = has.Serial < due.Serial && has.Digest != due.Digest
	switch {
	case !n.Behind:
	case !slices.Contains(e.Detail.Agents, bundle.Agent):
		n.Reason = fmt.Sprintf("it has no active bundle agent, and runs version %s", e.Detail.Version)
	case !n.Connected:
		n.Reason = "it is down"
	case len(due.Released) == 0:
		n.Reason = cmp.Or(has.Behind, "the push did not reach it; push again")
	default:
		n.Reason = cmp.Or(has.Behind, "it has not fetched the bundle yet")
	}
	return n
}
