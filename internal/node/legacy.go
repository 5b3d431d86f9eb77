package node

import (
	"context"
	"fmt"

	"example.org/muster/internal/config"
	"example.org/muster/internal/external"
)

// usesNATS reports whether the node connects to NATS.
func usesNATS(cfg *config.Config) bool { return cfg.String("connector") == "nats" }

// startLegacy listens on MCollective's middleware, where that is configured, and
// passes each request to [Node.Serve].
func (n *Node) startLegacy(_ context.Context, cfg *config.Config) (stop func(), err error) {
	if !usesNATS(cfg) {
		return nil, fmt.Errorf("connector %s is not available", cfg.String("connector"))
	}
	return nil, nil
}

// legacyAgents returns the further kinds of agent that libdir may hold.
func legacyAgents(*config.Config) []external.Kind { return nil }
