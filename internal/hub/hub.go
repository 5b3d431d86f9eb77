// Package hub is the broker: an embedded nats-server, who may connect to it,
// and the services that answer on it.
package hub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/internal/access"
	"example.org/muster/internal/attachments"
	"example.org/muster/internal/bus"
	"example.org/muster/internal/config"
	"example.org/muster/internal/jobs"
	"example.org/muster/internal/roster"
	"example.org/muster/internal/store"
)

// flushTime bounds the last writes of a broker that is stopping.
const flushTime = 5 * time.Second

// A Hub is a running broker.
type Hub struct {
	cfg     *config.Config
	log     zerolog.Logger
	gate    *access.Gate
	cluster *cluster // Nil for a broker alone.
	state   *stateDir
	engine  *engine
	door    *door
	guard   *guard

	// fleet is the broker's own connection to the account of nodes and callers,
	// and inner that to the account that only brokers can use.
	fleet, inner *nats.Conn
	mux          *bus.Mux
	store        *store.Store
	roster       *roster.Roster
	jobs         *jobs.Service
	files        *attachments.Service

	ctx     context.Context
	stop    context.CancelCauseFunc
	loops   []func(context.Context)
	flushes []func(context.Context) error
	running sync.WaitGroup
	closing sync.Once
}

// Check returns what Start would refuse in a configuration, and starts nothing.
func Check(cfg *config.Config, log zerolog.Logger) error {
	_, _, err := configure(cfg, log)
	return err
}

func configure(cfg *config.Config, log zerolog.Logger) (*access.Gate, *cluster, error) {
	gate, err := access.New(cfg, log)
	if err != nil {
		return nil, nil, err
	}
	if host := cfg.String("broker.host"); !isLoopback(host) && (gate.TLS() == nil || !gate.Authenticates()) {
		return nil, nil, fmt.Errorf("%s: broker.host = %s listens beyond loopback, which needs TLS (broker.tls.cert and broker.tls.key) "+
			"and authentication (broker.node_ca and broker.caller_ca, or broker.logins)", cfg.Source("broker.host"), host)
	}
	cluster, err := newCluster(cfg, gate)
	return gate, cluster, err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Start runs a broker until Close, and returns once it admits clients. ctx
// bounds only the start. cfg may be a node's. A broker of a cluster does not
// wait for the others.
func Start(ctx context.Context, cfg *config.Config, log zerolog.Logger) (_ *Hub, err error) {
	h := &Hub{cfg: cfg, log: log, mux: bus.NewMux()}
	if h.gate, h.cluster, err = configure(cfg, log); err != nil {
		return nil, err
	}
	if h.state, err = lockState(cfg); err != nil {
		return nil, err
	}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	if err := h.start(ctx); err != nil {
		h.flushes = nil
		return nil, errors.Join(err, h.Close())
	}
	log.Info().Str("address", h.Address()).Bool("tls", h.gate.TLS() != nil).Msg("the broker is listening")
	return h, nil
}

func (h *Hub) start(ctx context.Context) (err error) {
	if err := h.state.prepare(ctx, h.cluster != nil, h.log); err != nil {
		return err
	}
	h.door = newDoor(h.gate, h.log)
	h.guard = newGuard(h.door, h.log)
	h.door.barred = h.guard.barred
	if h.engine, err = startEngine(ctx, h.serverOptions(), h.door, h.log); err != nil {
		return err
	}
	if h.fleet, err = h.engine.connect(fleetAccount); err != nil {
		return err
	}
	if h.inner, err = h.engine.connect(innerAccount); err != nil {
		return err
	}
	opts := store.Options{Replicas: 1}
	if h.cluster != nil {
		opts = h.cluster.storeOptions(h.engine)
	}
	opts.Running = h.engine.JetStreamEnabled
	if h.store, err = store.New(h.inner, opts); err != nil {
		return err
	}

	for _, serve := range []func() error{h.serveRoster, h.serveJobs, h.serveTrust, h.serveOps, h.watchConnections} {
		if err := serve(); err != nil {
			return err
		}
	}
	if h.cluster != nil {
		h.background(h.keepOpeningStore)
	} else if err := h.openStore(ctx); err != nil {
		return err
	} else if err := h.roster.Load(ctx); err != nil {
		return fmt.Errorf("reading the roster: %w", err)
	}
	if err := h.mux.Serve(h.ctx, h.fleet, h.engine.ID(), h.guard); err != nil {
		return err
	}
	for _, loop := range h.loops {
		h.running.Go(func() { loop(h.ctx) })
	}
	if err := h.engine.flush(); err != nil {
		return err
	}
	if err := h.state.publishLocal(h.localLogin()); err != nil {
		return err
	}
	h.door.open()
	return nil
}

func (h *Hub) serverOptions() *server.Options {
	opts := baseOptions(h.state.storeDir(h.cluster != nil))
	opts.Host, opts.Port = h.cfg.String("broker.host"), h.cfg.Int("broker.port")
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	opts.MaxConn = h.cfg.Int("broker.max_connections")
	opts.TLSConfig = h.door.line.before(h.gate.TLS())
	opts.ServerName += h.Name()
	if h.cluster != nil {
		h.cluster.configure(opts)
	}
	return opts
}

func (h *Hub) openStore(ctx context.Context) error {
	backups := h.state.pendingBackups()
	if err := h.store.Open(ctx, backups...); err != nil {
		return fmt.Errorf("opening the store in %s: %w", h.state.dir, err)
	}
	if len(backups) > 0 {
		h.log.Info().Strs("files", backups).Msg("the earlier state is now in the store")
	}
	return h.state.finishBackups()
}

func (h *Hub) keepOpeningStore(ctx context.Context) {
	for warned := time.Now(); ; {
		err := h.openStore(ctx)
		switch {
		case err == nil:
			select {
			case <-h.roster.Loaded(): // Operators wait for this line before they stop the next broker.
				h.log.Info().Msg("the cluster's store is open")
			case <-ctx.Done():
			}
			return
		case errors.Is(err, store.ErrNewerFormat):
			h.stop(err)
		case time.Since(warned) > 30*time.Second:
			warned = time.Now()
			h.log.Warn().Err(err).Msg("jobs, locks and enrolment wait for the store")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// background has loop run from when the services listen until its context ends.
// Only a service that is being set up may call it.
func (h *Hub) background(loop func(context.Context)) { h.loops = append(h.loops, loop) }

// every is background for a task that is repeated.
func (h *Hub) every(interval time.Duration, task func(context.Context)) {
	h.background(func(ctx context.Context) {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				task(ctx)
			}
		}
	})
}

// Name is what listings call this broker.
func (h *Hub) Name() string {
	if h.cluster != nil {
		return h.cluster.name
	}
	return h.cfg.String("identity")
}

// Address is the host and port on which the broker listens.
func (h *Hub) Address() string { return h.engine.Addr().String() }

// Online counts the nodes that are connected and registered, on any broker.
func (h *Hub) Online() int { return h.roster.Count().Online }

// Done is closed when the broker is closed, or cannot go on. Close then says why.
func (h *Hub) Done() <-chan struct{} { return h.ctx.Done() }

// Close stores what is pending and stops the broker. It may be called again.
func (h *Hub) Close() (err error) {
	h.closing.Do(func() {
		if h.door != nil {
			h.door.shut()
		}
		err = context.Cause(h.ctx)
		h.stop(nil)
		h.mux.Wait()
		h.running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), flushTime)
		defer cancel()
		for _, flush := range h.flushes {
			if err := flush(ctx); err != nil {
				h.log.Warn().Err(err).Msg("stopping with state that is not stored")
			}
		}
		if h.engine != nil {
			h.engine.close()
		}
		err = errors.Join(err, h.state.release())
	})
	return err
}
