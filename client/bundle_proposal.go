package client

import (
	"context"
	"fmt"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
)

// PushesBundle reports whether the proposal is that of a push.
func (p *Proposal) PushesBundle() bool {
	calls := p.stored.Body.Calls
	return len(calls) == 1 && calls[0].Agent == bundle.Agent && calls[0].Action == bundle.Install
}

// DiffBundle returns what a proposed push would change on every node that its signed filter selects,
// whether or not the proposal names it. The content has the digest that the proposer signed. The caller
// must be the proposer, an administrator or an auditor, or be allowed "bundle get" on a node that has
// the bundle which the push replaces.
func (p *Proposal) DiffBundle(ctx context.Context) ([]BundleDiff, error) {
	if !p.PushesBundle() {
		return nil, fmt.Errorf("proposal %s does not push a bundle", p.stored.ID())
	}
	signed, h, err := bundleHeaderOf(p.stored.Body.Calls[0].Inputs)
	if err != nil {
		return nil, err
	}
	sel := Selection{Collective: h.Collective, Filter: h.Filter}
	broker, entries, _, err := p.client.surveyBundles(ctx, sel)
	if err != nil {
		return nil, err
	}
	query := protocol.BundleReadQuery{BundleID: h.BundleID, Header: protocol.Sum(signed.Payload)}
	packed, err := broker.ReadBundle(ctx, query, nil)
	if protocol.IsRefusal(err, protocol.CodeForbidden) && h.Base.Serial > 0 {
		var base *Bundle
		base, err = p.client.fetchBundle(ctx, broker, h.Base, sel.Collective, entries)
		if err == nil {
			packed, err = broker.ReadBundle(ctx, query, base.packed)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the proposed bundle: %w", err)
	}
	proposed, err := unpackBundle(packed)
	if err != nil {
		return nil, err
	}
	return p.client.DiffBundle(ctx, proposed, sel)
}

// A ProposedBundle is what the inputs of a proposed push say of its bundle.
type ProposedBundle struct {
	Serial uint64 `json:"serial"`
	SHA256 string `json:"sha256"`
	// Filter selects the nodes that fetch the bundle once it is current, also ones that the proposal
	// does not name.
	Filter filter.Spec `json:"filter"`
}

// PushedBundle returns what the entry's inputs say of the bundle that it pushed, or nil if it is no push.
func (e *HistoryEntry) PushedBundle() *ProposedBundle {
	return installedBundle(e.Agent, e.Action, e.Inputs)
}

// installedBundle returns nil for a call that installs no bundle.
func installedBundle(agent, action string, inputs agents.Inputs) *ProposedBundle {
	if agent != bundle.Agent || action != bundle.Install {
		return nil
	}
	_, h, err := bundleHeaderOf(inputs)
	if err != nil {
		return nil // No node takes it.
	}
	return &ProposedBundle{Serial: h.Serial, SHA256: h.Digest.String(), Filter: h.Filter}
}
