// Package broker is Muster's broker: an embedded nats-server, the authentication of
// its connections, and the services that answer on it.
//
// A program that embeds a broker calls [Start]. [StartWith], [Check], [Backup] and
// [Restore] take mcod's internal configuration type. They exist for mcod, and may
// change in any release.
//
// To read the code, start at Broker.start. Each serve_*.go file connects services
// under internal/ to the operations that they answer.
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

// flushTimeout bounds the last writes of a broker that is stopping.
const flushTimeout = 5 * time.Second

// A Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	cfg           *config.Config
	log           zerolog.Logger
	observer      Observer // Nil if nothing records durations.
	accessControl *access.Controller
	cluster       *cluster // Nil for a standalone broker.
	state         *stateDir
	server        *natsServer
	auth          *authenticator
	peerLimiter   *peerLimiter

	// fleetConn is the broker's own connection to the account of nodes and callers.
	// brokersConn is its connection to the account that only brokers can use.
	fleetConn, brokersConn *nats.Conn
	mux                    *bus.Mux
	store                  *store.Store
	roster                 *roster.Roster
	jobs                   *jobs.Service
	attachments            *attachments.Service

	ctx     context.Context
	stop    context.CancelCauseFunc
	loops   []func(context.Context)
	flushes []func(context.Context) error
	running sync.WaitGroup
	closing sync.Once
}

// Check returns the error that StartWith would return for a configuration, but
// starts nothing.
func Check(cfg *config.Config, log zerolog.Logger) error {
	_, _, err := configure(cfg, log)
	return err
}

func configure(cfg *config.Config, log zerolog.Logger) (*access.Controller, *cluster, error) {
	accessControl, err := access.New(cfg, log)
	if err != nil {
		return nil, nil, err
	}
	host := config.BrokerHost.Get(cfg)
	secured := accessControl.TLS() != nil && accessControl.Authenticates()
	if !isLoopback(host) && !secured {
		return nil, nil, fmt.Errorf("%s: broker.host = %s listens beyond loopback, "+
			"which needs TLS (broker.tls.cert and broker.tls.key) "+
			"and authentication (broker.node_ca and broker.caller_ca, or broker.logins)",
			cfg.Source(config.BrokerHost), host)
	}
	cluster, err := newCluster(cfg, accessControl)
	return accessControl, cluster, err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// StartWith is Start for mcod, which has already loaded the configuration. cfg may
// be that of a node with an embedded broker, and observer may be nil. A broker in a
// cluster does not wait for the other members.
func StartWith(ctx context.Context, cfg *config.Config, log zerolog.Logger, observer Observer) (_ *Broker, err error) {
	b := &Broker{cfg: cfg, log: log, observer: observer, mux: bus.NewMux()}
	if b.accessControl, b.cluster, err = configure(cfg, log); err != nil {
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
	log.Info().Str("address", b.Address()).Bool("tls", b.accessControl.TLS() != nil).Msg("the broker is listening")
	return b, nil
}

func (b *Broker) start(ctx context.Context) (err error) {
	if err := b.state.prepare(ctx, b.cluster != nil, b.log); err != nil {
		return err
	}
	b.auth = newAuthenticator(b.accessControl, b.log)
	b.peerLimiter = newPeerLimiter(b.auth, b.log)
	b.auth.banned = b.peerLimiter.banned
	if b.server, err = startNATSServer(ctx, b.serverOptions(), b.auth, b.log); err != nil {
		return err
	}
	if b.fleetConn, err = b.server.connect(fleetAccount); err != nil {
		return err
	}
	if b.brokersConn, err = b.server.connect(brokersAccount); err != nil {
		return err
	}
	opts := store.Options{Replicas: 1}
	if b.cluster != nil {
		opts = b.cluster.storeOptions(b.server)
	}
	opts.Running = b.server.JetStreamEnabled
	if b.observer != nil {
		opts.ObserveWrite = b.observer.ObserveStoreWrite
		b.mux.Observe = b.observer.ObserveOperation
	}
	if b.store, err = store.New(b.brokersConn, opts); err != nil {
		return err
	}

	services := []func() error{b.serveRoster, b.serveJobs, b.serveEnrolment, b.serveHealth, b.watchConnections}
	for _, serve := range services {
		if err := serve(); err != nil {
			return err
		}
	}
	if b.cluster != nil {
		b.background(b.openStoreWithRetry)
	} else if err := b.openStore(ctx); err != nil {
		return err
	} else if err := b.roster.Load(ctx); err != nil {
		return fmt.Errorf("reading the roster: %w", err)
	}
	if err := b.mux.Serve(b.ctx, b.fleetConn, b.server.ID(), b.peerLimiter); err != nil {
		return err
	}
	for _, loop := range b.loops {
		b.running.Go(func() { loop(b.ctx) })
	}
	if err := b.server.flush(); err != nil {
		return err
	}
	if err := b.state.writeLocalLogin(b.localLogin()); err != nil {
		return err
	}
	b.auth.startAccepting()
	return nil
}

func (b *Broker) serverOptions() *server.Options {
	opts := baseOptions(b.state.storeDir(b.cluster != nil))
	opts.Host, opts.Port = config.BrokerHost.Get(b.cfg), config.BrokerPort.Get(b.cfg)
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	opts.MaxConn = config.BrokerMaxConnections.Get(b.cfg)
	opts.TLSConfig = b.auth.handshakes.wrap(b.accessControl.TLS())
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
	return b.state.removePendingBackups()
}

// openStoreWithRetry tries to open a cluster's store until enough brokers have
// started.
func (b *Broker) openStoreWithRetry(ctx context.Context) {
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

// background registers a loop that runs from when the services listen until the
// broker stops. Call it only while the broker starts.
func (b *Broker) background(loop func(context.Context)) { b.loops = append(b.loops, loop) }

// every registers a background task that repeats at an interval.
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
func (b *Broker) Address() string { return b.server.Addr().String() }

// Done is closed when the broker is closed or has failed. Close then returns the
// cause.
func (b *Broker) Done() <-chan struct{} { return b.ctx.Done() }

// Close writes pending state to the store and stops the broker. It is safe to call
// more than once.
func (b *Broker) Close() (err error) {
	b.closing.Do(func() {
		if b.auth != nil {
			b.auth.stopAccepting()
		}
		err = context.Cause(b.ctx)
		b.stop(nil)
		b.mux.Wait()
		b.running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		for _, flush := range b.flushes {
			if err := flush(ctx); err != nil {
				b.log.Warn().Err(err).Msg("stopping with state that is not stored")
			}
		}
		if b.server != nil {
			b.server.close()
		}
		err = errors.Join(err, b.state.release())
	})
	return err
}
