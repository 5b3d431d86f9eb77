// Package broker is the broker: an embedded nats-server, who may connect to it,
// and the services that answer on it.
package broker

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

	"example.org/muster/broker/internal/access"
	"example.org/muster/broker/internal/attachments"
	"example.org/muster/broker/internal/jobs"
	"example.org/muster/broker/internal/roster"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
)

// flushTime bounds the last writes of a broker that is stopping.
const flushTime = 5 * time.Second

// A Broker is a running broker.
type Broker struct {
	cfg      *config.Config
	log      zerolog.Logger
	observer Observer // Nil if nothing records durations.
	gate     *access.Gate
	cluster  *cluster // Nil for a broker alone.
	state    *stateDir
	engine   *engine
	door     *door
	guard    *guard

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

// Check returns what StartWith would refuse in a configuration, and starts nothing.
func Check(cfg *config.Config, log zerolog.Logger) error {
	_, _, err := configure(cfg, log)
	return err
}

func configure(cfg *config.Config, log zerolog.Logger) (*access.Gate, *cluster, error) {
	gate, err := access.New(cfg, log)
	if err != nil {
		return nil, nil, err
	}
	if host := config.BrokerHost.Get(cfg); !isLoopback(host) && (gate.TLS() == nil || !gate.Authenticates()) {
		return nil, nil, fmt.Errorf("%s: broker.host = %s listens beyond loopback, which needs TLS (broker.tls.cert and broker.tls.key) "+
			"and authentication (broker.node_ca and broker.caller_ca, or broker.logins)", cfg.Source(config.BrokerHost), host)
	}
	cluster, err := newCluster(cfg, gate)
	return gate, cluster, err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// StartWith runs a broker until Close, and returns once it admits clients. ctx
// bounds only the start. cfg may be a node's. A broker of a cluster does not
// wait for the others.
func StartWith(ctx context.Context, cfg *config.Config, log zerolog.Logger, observer Observer) (_ *Broker, err error) {
	b := &Broker{cfg: cfg, log: log, observer: observer, mux: bus.NewMux()}
	if b.gate, b.cluster, err = configure(cfg, log); err != nil {
		return nil, err
	}
	if b.state, err = lockState(cfg); err != nil {
		return nil, err
	}
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	if err := b.start(ctx); err != nil {
		b.flushes = nil
		return nil, errors.Join(err, b.Close())
	}
	log.Info().Str("address", b.Address()).Bool("tls", b.gate.TLS() != nil).Msg("the broker is listening")
	return b, nil
}

func (b *Broker) start(ctx context.Context) (err error) {
	if err := b.state.prepare(ctx, b.cluster != nil, b.log); err != nil {
		return err
	}
	b.door = newDoor(b.gate, b.log)
	b.guard = newGuard(b.door, b.log)
	b.door.barred = b.guard.barred
	if b.engine, err = startEngine(ctx, b.serverOptions(), b.door, b.log); err != nil {
		return err
	}
	if b.fleet, err = b.engine.connect(fleetAccount); err != nil {
		return err
	}
	if b.inner, err = b.engine.connect(innerAccount); err != nil {
		return err
	}
	opts := store.Options{Replicas: 1}
	if b.cluster != nil {
		opts = b.cluster.storeOptions(b.engine)
	}
	opts.Running = b.engine.JetStreamEnabled
	if b.observer != nil {
		opts.ObserveWrite = b.observer.ObserveStoreWrite
		b.mux.Observe = b.observer.ObserveOperation
	}
	if b.store, err = store.New(b.inner, opts); err != nil {
		return err
	}

	for _, serve := range []func() error{b.serveRoster, b.serveJobs, b.serveTrust, b.serveOps, b.watchConnections} {
		if err := serve(); err != nil {
			return err
		}
	}
	if b.cluster != nil {
		b.background(b.keepOpeningStore)
	} else if err := b.openStore(ctx); err != nil {
		return err
	} else if err := b.roster.Load(ctx); err != nil {
		return fmt.Errorf("reading the roster: %w", err)
	}
	if err := b.mux.Serve(b.ctx, b.fleet, b.engine.ID(), b.guard); err != nil {
		return err
	}
	for _, loop := range b.loops {
		b.running.Go(func() { loop(b.ctx) })
	}
	if err := b.engine.flush(); err != nil {
		return err
	}
	if err := b.state.publishLocal(b.localLogin()); err != nil {
		return err
	}
	b.door.open()
	return nil
}

func (b *Broker) serverOptions() *server.Options {
	opts := baseOptions(b.state.storeDir(b.cluster != nil))
	opts.Host, opts.Port = config.BrokerHost.Get(b.cfg), config.BrokerPort.Get(b.cfg)
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	opts.MaxConn = config.BrokerMaxConnections.Get(b.cfg)
	opts.TLSConfig = b.door.line.before(b.gate.TLS())
	opts.ServerName += b.name()
	if b.cluster != nil {
		b.cluster.configure(opts)
	}
	return opts
}

func (b *Broker) openStore(ctx context.Context) error {
	backups := b.state.pendingBackups()
	if err := b.store.Open(ctx, backups...); err != nil {
		return fmt.Errorf("opening the store in %s: %w", b.state.dir, err)
	}
	if len(backups) > 0 {
		b.log.Info().Strs("files", backups).Msg("the earlier state is now in the store")
	}
	return b.state.finishBackups()
}

func (b *Broker) keepOpeningStore(ctx context.Context) {
	for warned := time.Now(); ; {
		err := b.openStore(ctx)
		switch {
		case err == nil:
			select {
			case <-b.roster.Loaded(): // Operators wait for this line before they stop the next broker.
				b.log.Info().Msg("the cluster's store is open")
			case <-ctx.Done():
			}
			return
		case errors.Is(err, store.ErrNewerFormat):
			b.stop(err)
		case time.Since(warned) > 30*time.Second:
			warned = time.Now()
			b.log.Warn().Err(err).Msg("jobs, locks and enrolment wait for the store")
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
func (b *Broker) background(loop func(context.Context)) { b.loops = append(b.loops, loop) }

// every is background for a task that is repeated.
func (b *Broker) every(interval time.Duration, task func(context.Context)) {
	b.background(func(ctx context.Context) {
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

// name returns this broker's name in listings.
func (b *Broker) name() string {
	if b.cluster != nil {
		return b.cluster.name
	}
	return config.Identity.Get(b.cfg)
}

// Address is the host and port on which the broker listens.
func (b *Broker) Address() string { return b.engine.Addr().String() }

// Done is closed when the broker is closed, or cannot go on. Close then says why.
func (b *Broker) Done() <-chan struct{} { return b.ctx.Done() }

// Close stores what is pending and stops the broker. It may be called again.
func (b *Broker) Close() (err error) {
	b.closing.Do(func() {
		if b.door != nil {
			b.door.shut()
		}
		err = context.Cause(b.ctx)
		b.stop(nil)
		b.mux.Wait()
		b.running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), flushTime)
		defer cancel()
		for _, flush := range b.flushes {
			if err := flush(ctx); err != nil {
				b.log.Warn().Err(err).Msg("stopping with state that is not stored")
			}
		}
		if b.engine != nil {
			b.engine.close()
		}
		err = errors.Join(err, b.state.release())
	})
	return err
}
