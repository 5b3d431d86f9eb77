package client

import (
	"context"
	"errors"
	"fmt"

	"example.org/muster/internal/wire/protocol"
)

// An EarlierBundle is content from the broker's history. To roll back, push it.
type EarlierBundle struct {
	*Bundle
	// Pushed describes its earlier push. The signature of that has been verified.
	Pushed KeptBundle
}

// EarlierBundle returns the bundle with a serial. For the serial 0 it returns the one that was
// current for the selected nodes before the latest that they have.
//
// Pushing it signs it anew, and a dishonest broker could offer what any caller has signed. So
// check that Pushed.Signer is this caller, or one who may push.
func (c *Client) EarlierBundle(ctx context.Context, sel Selection, serial uint64) (*EarlierBundle, error) {
	broker, entries, list, err := c.surveyBundles(ctx, sel)
	if err == nil && serial == 0 {
		serial, err = c.previousSerial(ctx, entries)
	}
	if err != nil {
		return nil, err
	}
	k, found := list.find(serial)
	if !found {
		return nil, fmt.Errorf("the broker does not have bundle %d; mco bundle status --history lists its bundles", serial)
	}
	if err := broker.VerifyBundle(k.Header); err != nil {
		return nil, fmt.Errorf("%v, by %s, cannot be trusted here, so push it from version control: %w",
			k.BundleID, k.Signer, err)
	}
	b, err := c.fetchBundle(ctx, broker, k.BundleID, sel.Collective, entries)
	if err != nil {
		return nil, err
	}
	return &EarlierBundle{Bundle: b, Pushed: k.describe()}, nil
}

// previousSerial returns the serial of the last bundle with other content that was due for the
// nodes before the latest that any of them has. They must all agree on that content.
func (c *Client) previousSerial(ctx context.Context, entries []protocol.Entry) (uint64, error) {
	var latest protocol.BundleID
	var names []string
	for _, e := range entries {
		names = append(names, e.Identity)
		if has := e.Detail.Bundle; has.Serial > latest.Serial {
			latest = has.BundleID
		}
	}
	if latest.Serial == 0 {
		return 0, errors.New("these nodes have no bundle to roll back")
	}
	for before := latest.Serial; ; {
		_, list, err := c.bundles(ctx, protocol.BundleListQuery{Nodes: names, Before: before})
		if err != nil {
			return 0, err
		}
		previous, found := list.find(list.due[names[0]])
		for _, name := range names {
			if k, _ := list.find(list.due[name]); k.Digest != previous.Digest {
				return 0, fmt.Errorf("%s and %s had different bundles before %v; select fewer nodes, or name a serial",
					names[0], name, latest)
			}
		}
		switch {
		case !found || previous.Serial >= before:
			return 0, fmt.Errorf("the broker has no bundle for these nodes before %v; "+
				"mcod bundle reset returns a node to its own files", latest)
		case previous.Digest != latest.Digest:
			return previous.Serial, nil
		}
		before = previous.Serial
	}
}
