package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

// bundleAgent is the agent "bundle". It is part of the node, because its actions replace the node's
// components.
type bundleAgent struct{ *components }

func (c *components) bundleFactory() agents.Factory {
	return agents.Factory{Name: bundle.Agent, New: func(context.Context, agents.Host) (agents.Agent, error) {
		switch {
		case !config.BundleEnabled.Get(c.cfg):
			return nil, errors.New(config.BundleEnabled.Name() + " is off")
		case c.node.link == nil:
			return nil, errors.New("this node is not on NATS")
		}
		a := bundleAgent{c}
		return agents.New(bundle.Schema(), map[string]agents.Handler{
			bundle.Install: agents.Typed(a.runInstall), bundle.Confirm: agents.Typed(a.runConfirm),
			bundle.Status: agents.Typed(a.runStatus), bundle.Get: agents.Typed(a.runGet),
		}), nil
	}}
}

// takesBundles reports whether the node has the agent. Another agent may have its name.
func (c *components) takesBundles() bool { return c.compiled.active[bundle.Agent] != nil }

type installInputs struct {
	Header    string `json:"header"`
	Signature string `json:"signature"`
	Noop      bool   `json:"noop"`
}

func (a bundleAgent) runInstall(ctx context.Context, req *agents.Request, in installInputs) (*bundle.Change, error) {
	o, err := a.openOffer(ctx, req, in)
	if err == nil && a.node.hasInstalled(o) {
		return a.change(false), nil
	}
	if err == nil {
		err = o.checkSerial(a.node.bundles.state.Load())
	}
	if err == nil {
		err = a.node.fetch(ctx, o, !in.Noop)
	}
	changed := false
	if err == nil {
		changed, err = a.install(ctx, o, in.Noop)
	}
	if err != nil {
		return a.change(false), fmt.Errorf("not installed: %w", err)
	}
	return a.change(changed), nil
}

func (a bundleAgent) openOffer(ctx context.Context, req *agents.Request, in installInputs) (o *offer, err error) {
	o = &offer{request: req.ID}
	o.signed, err = bundle.SignedHeader(in.Header, in.Signature)
	if err != nil {
		return nil, err
	}
	o.BundleHeader, err = protocol.OpenBundleHeader(o.signed, a.provider)
	if err != nil {
		return nil, err
	}
	if o.Signer != req.Caller {
		return nil, fmt.Errorf("%s signed the bundle, and only its signer may push it", o.Signer)
	}
	selected, err := a.newEvaluator(ctx).isFor(o)
	if err == nil && !selected {
		err = errors.New("the bundle was signed for a collective and a filter that do not select this node")
	}
	return o, err
}

type confirmInputs struct {
	protocol.BundleID
	Noop bool `json:"noop"`
}

func (a bundleAgent) runConfirm(ctx context.Context, _ *agents.Request, in confirmInputs) (*bundle.Change, error) {
	changed, err := a.confirm(in.BundleID, in.Noop)
	if changed && !in.Noop {
		// The caller's next command may select by the bundle's agents, or ask the roster for its serial.
		a.node.registerNow(ctx)
	}
	return a.change(changed), err
}

func (a bundleAgent) report() bundle.Report {
	report := a.node.bundles.state.Load().Report()
	report.Behind = a.bundleStatus().Behind
	return report
}

func (a bundleAgent) change(changed bool) *bundle.Change {
	n := a.node
	n.reloading.Lock()
	defer n.reloading.Unlock()
	change := &bundle.Change{Report: a.report(), Changed: changed}
	if t := n.bundles.trial; t != nil {
		change.ConfirmWithin = max(0, time.Until(t.deadline).Round(time.Millisecond).Seconds())
	}
	return change
}

func (a bundleAgent) runStatus(context.Context, *agents.Request, struct{}) (*bundle.Report, error) {
	return new(a.report()), nil
}

type getInputs struct {
	Digest protocol.Digest `json:"digest"`
}

func (a bundleAgent) runGet(_ context.Context, _ *agents.Request, in getInputs) (*bundle.Packed, error) {
	state := a.node.bundles.state.Load()
	id := state.Current.BundleID
	switch in.Digest {
	case protocol.Digest{}, id.Digest:
	case state.Previous.Digest:
		id = state.Previous.BundleID
	default:
		return nil, fmt.Errorf("this node keeps no bundle with the digest %.12s", in.Digest)
	}
	if id.Serial == 0 {
		return &bundle.Packed{}, nil
	}
	content, err := a.node.bundles.store.Packed(id)
	return &bundle.Packed{BundleID: id, Content: content}, err
}
