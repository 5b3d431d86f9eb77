package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node/bundlestore"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// An offer is a bundle whose header has been verified.
type offer struct {
	protocol.BundleHeader
	signed protocol.Signed
	// released is true if its signer's release stands for a confirmation.
	released bool
	// request is the id of the call that brought it, if one did.
	request string
	// packed is set by fetch.
	packed []byte
}

func (o *offer) record() bundlestore.Record {
	return bundlestore.Record{
		BundleID: o.BundleID, Signer: o.Signer, Installed: protocol.At(time.Now()), Request: o.request,
	}
}

// isFor reports whether the signed header selects this node.
func (e *evaluator) isFor(o *offer) (bool, error) {
	if !slices.Contains(e.collectives, o.Collective) {
		return false, nil
	}
	if e.snapshot.Incomplete && !o.Filter.IsZero() {
		return false, errors.New("a source of facts has never loaded, so the node cannot tell whether the bundle is for it")
	}
	e.callerKey = o.SignerKey
	return e.matches(o.Signer, o.Filter)
}

// checkSerial returns an error unless the offer may follow what the node has had.
func (o *offer) checkSerial(state *bundlestore.State) error {
	switch {
	case state.Pending.Serial != 0:
		return fmt.Errorf("%v from %s awaits its confirmation here", state.Pending.BundleID, state.Pending.Signer)
	case o.released && o.Serial == state.Highest && o.Digest == state.Unconfirmed:
		return nil
	case o.Serial <= state.Highest:
		return fmt.Errorf("its serial is %d, and this node has already had serial %d; push again", o.Serial, state.Highest)
	case !o.released && o.Base.Serial < state.Current.Serial:
		return fmt.Errorf("it was made from serial %d, and %s has pushed %v since; see that push's changes, and push again",
			o.Base.Serial, state.Current.Signer, state.Current.BundleID)
	}
	return nil
}

// prepare unpacks and validates a fetched offer, and returns the components that the node would have
// under it. c must be the components that allowed the offer. The caller holds Node.reloading.
func (c *components) prepare(ctx context.Context, o *offer) (next *components, err error) {
	n := c.node
	if n.counters.draining.Load() {
		return nil, errStopping
	}
	if err := o.checkSerial(n.bundles.state.Load()); err != nil {
		return nil, err
	}
	now := n.components.Load()
	if now.bundle != c.bundle || !config.BundleEnabled.Get(now.own) {
		return nil, errors.New("the node's policies changed while it fetched the bundle; push again")
	}
	content, err := bundle.Unpack(o.packed)
	if err != nil {
		return nil, err
	}
	dir := n.bundles.store.Dir(o.Serial)
	defer func() {
		if err != nil {
			n.pruneBundles()
			err = errors.New(bundle.Relative(dir, err.Error()))
		}
	}()
	var checked string
	if now.bundle.Serial != 0 {
		checked = n.bundles.store.Dir(now.bundle.Serial)
	}
	if err := n.bundles.store.Unpack(o.Serial, content, checked); err != nil {
		return nil, err
	}
	cfg, _, err := content.CheckWritten(dir, checked, now.own, policies.Site{})
	if err == nil && n.bundles.check != nil {
		err = n.bundles.check(cfg)
	}
	if err != nil {
		return nil, err
	}
	resolver := secrets.New(cfg)
	if err := resolver.ResolveConfig(ctx); err != nil {
		return nil, err
	}
	// A bundle may set none of the provider's keys.
	next, err = n.newComponents(ctx, origin{now.own, o.record()}, cfg, resolver, now.provider)
	if err != nil {
		return nil, err
	}
	if content.Has(config.AgentsPart) {
		err = next.checkAgentsLoaded()
	}
	if err == nil {
		err = next.newEvaluator(ctx).checkCanPush(o)
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		n.discard(next)
		return nil, err
	}
	return next, nil
}

// checkAgentsLoaded returns an error for each agent in libdir that failed. One that declines, is
// turned off or is only for other systems has not failed.
func (c *components) checkAgentsLoaded() (err error) {
	failures := c.scanner.Failures()
	found, _ := c.scanner.Agents()
	for _, a := range found {
		name := a.Schema().Metadata.Name
		if active := c.agents.Load().active[name]; active == nil || active.Agent != a {
			failures[name] = errors.New("its name is reserved, or is that of a compiled-in agent")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if c.disabledReason(name) == "" {
			err = errors.Join(err, fmt.Errorf("%s/%s: the agent does not load: %w", config.AgentsPart, name, failures[name]))
		}
	}
	return err
}

// checkCanPush returns an error unless the offer's signer could push again under these components,
// with whatever reason and approvals the policies would let them get.
func (e *evaluator) checkCanPush(o *offer) error {
	for _, call := range []struct {
		action string
		inputs agents.Inputs
	}{
		{bundle.Install, bundle.InstallInputs(o.signed)},
		{bundle.Confirm, bundle.ConfirmInputs(o.BundleID)},
	} {
		_, _, err := e.agentSet.find(bundle.Agent, call.action)
		if err == nil && e.authorize {
			request := e.question(o.Signer, bundle.Agent, call.action)
			request.CallerKey, request.Inputs = o.SignerKey, e.policyInputs(bundle.Agent, call.action, call.inputs, nil)
			if decision := e.policies.DecideAtBest(request); !decision.Allowed {
				err = errors.New(decision.Reason)
			}
		}
		if err != nil {
			return fmt.Errorf("it would lock out its sender, because %s could not run bundle %s under it: %w",
				o.Signer, call.action, err)
		}
	}
	return nil
}

// install makes a fetched offer the pending bundle or, with noop, only validates it.
func (c *components) install(ctx context.Context, o *offer, noop bool) (changed bool, err error) {
	n := c.node
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.hasInstalled(o) {
		return false, nil
	}
	next, err := c.prepare(ctx, o)
	if err != nil {
		return false, err
	}
	if !noop {
		err = n.storeBundle(o, n.bundles.state.Load().Installing(next.bundle))
	}
	if noop || err != nil {
		n.discard(next)
		return err == nil, err
	}
	limit := config.BundleConfirmTimeout.Get(next.cfg)
	t := &trial{fallback: n.switchTo(next), deadline: time.Now().Add(limit)}
	t.timer = time.AfterFunc(limit, func() { n.revert(t, fmt.Sprintf("it was not confirmed within %v", limit)) })
	n.bundles.trial = t
	return true, nil
}

// hasInstalled reports whether the offer is the bundle that is in force. A push that is repeated for
// other nodes has another header.
func (n *Node) hasInstalled(o *offer) bool {
	return n.components.Load().bundle.BundleID == o.BundleID
}

func (n *Node) storeBundle(o *offer, state bundlestore.State) error {
	if err := n.bundles.store.Keep(o.Serial, o.packed); err != nil {
		return fmt.Errorf("storing the bundle: %w", err)
	}
	return n.saveBundles(state)
}

// confirm makes the pending bundle current. c must be the components that allowed the confirmation.
func (c *components) confirm(id protocol.BundleID, noop bool) (changed bool, err error) {
	n := c.node
	n.reloading.Lock()
	defer n.reloading.Unlock()
	state := n.bundles.state.Load()
	switch {
	case state.Current.BundleID == id && id.Serial != 0:
		return false, nil
	case id.Serial == state.Highest && state.Undone != "":
		return false, errors.New(state.Undone)
	case n.bundles.trial == nil || state.Pending.BundleID != id || c.bundle != state.Pending:
		return false, fmt.Errorf("bundle %d (%.12s) does not await a confirmation here", id.Serial, id.Digest)
	case n.counters.draining.Load():
		return false, errStopping
	case noop:
		return true, nil
	}
	if err := n.saveBundles(state.Confirmed()); err != nil {
		return false, err
	}
	n.retire(n.endTrial())
	n.log.Info().Str("caller", state.Pending.Signer).Msgf("%v is confirmed", id)
	return true, nil
}

// confirmsOwnInstall reports whether the request is a confirmation by the caller who installed the
// bundle in force. That install had the approvals and the reason that it needed, so its confirmation
// needs no others.
func (r *request) confirmsOwnInstall() bool {
	return r.Agent == bundle.Agent && r.Action == bundle.Confirm && r.bundle.Signer == r.Caller
}
