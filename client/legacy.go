package client

import (
	"context"
	"fmt"

	"example.org/muster/internal/config"
	"example.org/muster/internal/transport"
	"example.org/muster/internal/trust"
)

// connectLegacy connects to MCollective's middleware.
func connectLegacy(_ context.Context, cfg *config.Config, _ trust.Options) (transport.Transport, error) {
	return nil, fmt.Errorf("connector %s is not available", cfg.String("connector"))
}
