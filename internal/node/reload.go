package node

import (
	"context"

	"example.org/muster/internal/config"
)

// Reload applies a new configuration: its provider, policies, audit log, facts,
// secrets and agents. Running actions finish under the old one. The identity, the
// state directory, the collectives and the brokers stay as they are, and so does the
// bundle. If Reload fails, nothing has changed. It fails once Close has been called.
func (n *Node) Reload(ctx context.Context, own *config.Config) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.counters.draining.Load() {
		return errStopping
	}
	old := n.components.Load()
	if err := old.own.CheckReload(own); err != nil {
		return err
	}
	if config.BundleEnabled.Get(own) && !config.BundleEnabled.Get(old.own) {
		// A node that has opted out starts even if its state cannot be read.
		if _, err := n.bundles.store.Load(); err != nil {
			return err
		}
	}
	c, err := n.assemble(ctx, own, n.confirmedBundle(own))
	if err != nil {
		return err
	}
	if t := n.bundles.trial; t != nil && config.BundleEnabled.Get(own) {
		pending, err := n.assemble(ctx, own, old.bundle)
		if err != nil {
			n.discard(c)
			return err
		}
		n.retire(t.fallback)
		t.fallback, c = c, pending
	} else if t != nil {
		n.retire(n.endTrial())
		state := *n.bundles.state.Load()
		next := state.Reverted("the node opted out before it was confirmed")
		n.saveReverted(next)
		n.auditUndone(undoneEntries("revert", state, next))
	}
	n.retire(n.switchTo(c))
	n.registrar.notifyChange()
	return nil
}

// acquireComponents returns the current components, and keeps them open until
// releaseComponents is called. It returns nil once the node is stopping.
func (n *Node) acquireComponents() *components {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopping {
		return nil
	}
	c := n.components.Load()
	c.inUse.Add(1)
	n.requests.Add(1)
	return c
}

func (n *Node) releaseComponents(c *components) {
	c.inUse.Done()
	n.requests.Done()
}
