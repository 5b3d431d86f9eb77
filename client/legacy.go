package client

import (
	"context"

	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/transport"
)

// connectLegacy connects to MCollective's middleware.
func connectLegacy(ctx context.Context, cfg *config.Config, user trust.Options) (transport.Transport, error) {
	return legacy.Connect(ctx, cfg, user)
}
