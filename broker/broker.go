// Package broker runs a Muster broker inside another program, as `mcod broker`
// does: an embedded nats-server with the roster, job records and locks.
package broker

import (
	"context"
	"io"
	"os"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
	"example.org/muster/internal/hub"
	"example.org/muster/internal/secrets"
)

// Options configure a Broker.
type Options struct {
	// ConfigFile is the broker's main file. If empty, it is found as mcod finds it.
	ConfigFile string
	// Log, unless nil, receives the broker's log as JSON lines.
	Log io.Writer
}

// A Broker is a running broker.
type Broker struct{ hub *hub.Hub }

// Start returns once the broker admits clients. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (*Broker, error) {
	cfg, err := config.Load(config.Options{Role: config.Broker, File: opts.ConfigFile, Getenv: os.Getenv})
	if err != nil {
		return nil, err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}
	log := zerolog.Nop()
	if opts.Log != nil {
		log = zerolog.New(zerolog.SyncWriter(opts.Log)).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	}
	for _, warning := range cfg.Warnings() {
		log.Warn().Msg(warning)
	}
	h, err := hub.Start(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	return &Broker{h}, nil
}

// Address is the host and port on which the broker listens.
func (b *Broker) Address() string { return b.hub.Address() }

// Done is closed when the broker is closed, or cannot go on. Close then says why.
func (b *Broker) Done() <-chan struct{} { return b.hub.Done() }

// Close stores what is pending and stops the broker.
func (b *Broker) Close() error { return b.hub.Close() }
