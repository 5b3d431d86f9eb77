package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/bundlestore"
	"example.org/muster/internal/wire/protocol"
)

// bundles is what a node knows of its bundles. Changing it takes Node.reloading.
type bundles struct {
	store bundlestore.Store
	check func(*config.Config) error // It may be nil.
	state atomic.Pointer[bundlestore.State]
	// trial is nil unless a bundle awaits its confirmation.
	trial *trial
	// users counts the open sets of components that read each serial's files.
	users map[uint64]int

	catchUp catchUp
}

// A trial is the time in which a new bundle is in force and not yet confirmed.
type trial struct {
	// fallback stays open, so that returning to it cannot fail.
	fallback *components
	timer    *time.Timer
	deadline time.Time
}

// openBundles reads the state, and makes the files of the confirmed bundle ready. A bundle that was
// pending when the last daemon ended is not used, because it may be what ended it. The result is
// the audit entries of a bundle that was undone.
func (n *Node) openBundles(own *config.Config) (undone []audit.Entry, err error) {
	b := &n.bundles
	b.store, b.users = bundlestore.Of(own), map[uint64]int{}
	state, err := b.store.Load()
	if err != nil && config.BundleEnabled.Get(own) {
		return nil, err
	}
	b.state.Store(&state)
	if err != nil {
		return nil, nil
	}
	switch {
	case b.store.ResetRequested():
		undone = undoneEntries("reset", state, state.Reset())
		err = n.saveReset()
	case state.Pending.Serial != 0:
		next := state.Reverted("the daemon stopped before it was confirmed")
		undone = undoneEntries("revert", state, next)
		n.saveReverted(next)
	}
	n.pruneBundles()
	return undone, err
}

// confirmedBundle returns the bundle that a node with this configuration is to use, unless one is pending.
func (n *Node) confirmedBundle(own *config.Config) bundlestore.Record {
	if !config.BundleEnabled.Get(own) {
		return bundlestore.Record{}
	}
	return n.bundles.state.Load().Current
}

// configure returns the configuration under a stored bundle, with its secrets resolved.
func (n *Node) configure(
	ctx context.Context, own *config.Config, record bundlestore.Record,
) (cfg *config.Config, resolver *secrets.Resolver, err error) {
	cfg = own
	if record.Serial != 0 {
		cfg, err = n.restoreBundle(own, record)
		if err != nil {
			return nil, nil, fmt.Errorf("%v cannot be used: %w; mcod bundle reset returns to the node's own files",
				record.BundleID, err)
		}
	}
	resolver = secrets.New(cfg)
	return cfg, resolver, resolver.ResolveConfig(ctx)
}

func (n *Node) restoreBundle(own *config.Config, record bundlestore.Record) (*config.Config, error) {
	store := n.bundles.store
	if n.bundles.users[record.Serial] == 0 {
		content, err := store.Content(record.BundleID)
		if err != nil {
			return nil, err
		}
		if err := store.Unpack(record.Serial, content, ""); err != nil {
			return nil, err
		}
	}
	return own.WithBundle(store.Dir(record.Serial))
}

// assemble builds the components for the node's own configuration and a stored bundle.
func (n *Node) assemble(ctx context.Context, own *config.Config, record bundlestore.Record) (*components, error) {
	cfg, resolver, err := n.configure(ctx, own, record)
	if err != nil {
		return nil, err
	}
	return n.newComponents(ctx, origin{own, record}, cfg, resolver, nil)
}

// An origin is what a set of components was built from.
type origin struct {
	// own is the configuration in the node's own files.
	own    *config.Config
	bundle bundlestore.Record
}

// switchTo makes every later request use c, and returns the components that they used so far.
func (n *Node) switchTo(c *components) (old *components) {
	n.mu.Lock()
	old = n.components.Swap(c)
	n.mu.Unlock()
	if n.onConfig != nil {
		n.onConfig(c.cfg)
	}
	return old
}

// retire closes components once their last user has finished, and removes the bundle that only they read.
func (n *Node) retire(c *components) {
	n.background.Go(func() {
		c.inUse.Wait()
		n.reloading.Lock()
		defer n.reloading.Unlock()
		n.discard(c)
	})
}

// discard closes components that nothing uses.
func (n *Node) discard(c *components) {
	c.close()
	serial := c.bundle.Serial
	n.bundles.users[serial]--
	if n.bundles.users[serial] == 0 {
		delete(n.bundles.users, serial)
	}
	if serial != 0 {
		n.pruneBundles()
	}
}

func (n *Node) pruneBundles() {
	b := &n.bundles
	if err := b.store.Prune(*b.state.Load(), slices.Collect(maps.Keys(b.users))); err != nil {
		n.log.Warn().Err(err).Msg("cannot remove an old bundle")
	}
}

func (n *Node) saveBundles(state bundlestore.State) error {
	if err := n.bundles.store.Save(state); err != nil {
		// The new state may be on disk all the same, and would name files that are about to be removed.
		_ = n.bundles.store.Save(*n.bundles.state.Load())
		return fmt.Errorf("recording the bundle: %w", err)
	}
	n.bundles.state.Store(&state)
	return nil
}

// saveReverted cannot fail. If the old state stays on disk, the next daemon reverts it too.
func (n *Node) saveReverted(state bundlestore.State) {
	if err := n.saveBundles(state); err != nil {
		n.log.Error().Err(err).Msg("cannot record that a bundle was undone")
		n.bundles.state.Store(&state)
	}
}

func (n *Node) saveReset() error {
	if err := n.saveBundles(n.bundles.state.Load().Reset()); err != nil {
		return err
	}
	return n.bundles.store.ResetDone()
}

// endTrial returns the components from before the pending bundle, or nil if none is pending.
func (n *Node) endTrial() (fallback *components) {
	t := n.bundles.trial
	if t == nil {
		return nil
	}
	t.timer.Stop()
	n.bundles.trial = nil
	return t.fallback
}

// revert returns to the confirmed bundle, if t is still under way.
func (n *Node) revert(t *trial, why string) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.bundles.trial != t || n.counters.draining.Load() {
		return
	}
	n.retire(n.switchTo(n.endTrial()))
	state := *n.bundles.state.Load()
	next := state.Reverted(why)
	n.saveReverted(next)
	n.auditUndone(undoneEntries("revert", state, next))
	n.registrar.notifyChange()
	n.catchUpSoon() // A release that came during the trial was passed over.
}

// resetIfRequested carries out `mcod bundle reset`.
func (n *Node) resetIfRequested(ctx context.Context) {
	if n.bundles.state.Load().Highest == 0 || !n.bundles.store.ResetRequested() {
		return
	}
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.counters.draining.Load() {
		return
	}
	c, err := n.assemble(ctx, n.components.Load().own, bundlestore.Record{})
	if err != nil {
		n.log.Error().Err(err).Msg("cannot return to the node's own files")
		return
	}
	if fallback := n.endTrial(); fallback != nil {
		n.retire(fallback)
	}
	n.retire(n.switchTo(c))
	state := *n.bundles.state.Load()
	n.bundles.state.Store(new(state.Reset()))
	n.bundles.catchUp.refusal.Store(nil)
	n.auditUndone(undoneEntries("reset", state, state.Reset()))
	n.registrar.notifyChange()
	if err := n.saveReset(); err != nil {
		n.log.Error().Err(err).Msg("cannot record the reset")
	}
}

// undoneEntries returns the audit entry of a revert or a reset. If that undid a pending bundle, a second
// entry replaces the result of the call which installed it.
func undoneEntries(action string, before, after bundlestore.State) []audit.Entry {
	entry := bundleEntry(audit.Result, cmp.Or(before.Pending, before.Current))
	entry.Action, entry.Caller, entry.Via = action, "", "node"
	entry.Outcome, entry.Reason = string(protocol.OK), after.Undone
	if before.Pending.Request == "" {
		return []audit.Entry{entry}
	}
	install := bundleEntry(audit.Result, before.Pending)
	install.RequestID, install.Action, install.Via = before.Pending.Request, bundle.Install, entry.Via
	install.Outcome, install.Reason = string(protocol.Failed), after.Undone
	return []audit.Entry{entry, install}
}

// bundleEntry returns the audit entry for something that the node does to a bundle without a request.
func bundleEntry(event audit.Event, r bundlestore.Record) audit.Entry {
	return audit.Entry{
		Event: event, RequestID: protocol.NewID(), Caller: r.Signer, Agent: bundle.Agent,
		Data: bundle.ConfirmInputs(r.BundleID),
	}
}

func (n *Node) auditUndone(entries []audit.Entry) {
	n.log.Warn().Msg(entries[0].Reason)
	for _, entry := range entries {
		n.auditBundle(entry)
	}
}

// auditBundle audits something that has already happened, so a failure can only be logged.
func (n *Node) auditBundle(entry audit.Entry) {
	if err := n.components.Load().audit.Write(entry); err != nil {
		n.log.Error().Err(err).Msg("cannot write the audit log")
	}
}

// bundleStatus returns what the node declares of its bundle.
func (c *components) bundleStatus() protocol.BundleStatus {
	if !config.BundleEnabled.Get(c.cfg) {
		return protocol.BundleStatus{}
	}
	status := c.node.bundles.state.Load().Report().BundleStatus
	if refusal := c.node.bundles.catchUp.refusal.Load(); refusal != nil && refusal.serial > status.Serial {
		status.Behind = refusal.why
	}
	status.Behind = fmt.Sprintf("%.*s", protocol.MaxBundleBehind, status.Behind)
	return status
}
