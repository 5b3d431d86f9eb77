package node

import (
	"context"

	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
)

// Reload applies a new configuration: its provider, policies, audit log, facts,
// secrets and agents. Running actions finish under the old one. The identity, the
// state directory, the collectives and the brokers stay as they are. If Reload fails,
// nothing has changed. It fails once Close has been called.
func (n *Node) Reload(ctx context.Context, cfg *config.Config) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.counters.draining.Load() {
		return errStopping
	}
	old := n.components.Load()
	if err := old.cfg.CheckReload(cfg); err != nil {
		return err
	}
	resolver := secrets.New(cfg)
	if err := resolver.ResolveConfig(ctx); err != nil {
		return err
	}
	c, err := n.newComponents(ctx, cfg, resolver)
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.components.Store(c)
	n.mu.Unlock()
	n.registrar.notifyChange()
	n.background.Go(func() {
		old.inUse.Wait()
		old.close()
	})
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
