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
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/access"
	"example.org/muster/broker/internal/attachments"
	"example.org/muster/broker/internal/bundles"
	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/events"
	"example.org/muster/broker/internal/jobs"
	"example.org/muster/broker/internal/proposals"
	"example.org/muster/broker/internal/registrar"
	"example.org/muster/broker/internal/roster"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
)

// A Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	cfg           *config.Config
	log           zerolog.Logger
	observer      Observer // Nil if nothing records durations.
	accessControl *access.Controller
	cluster       *cluster // Nil for a standalone broker.
	state         *stateDir
	space         *diskspace.Guard
	events        *events.Queue
	address       string // It stays the same across restarts, even if the system chose the port.

	// listening is closed when the broker first accepts clients.
	listening chan struct{}
	// life ends when the broker is closed or has failed.
	life          context.Context
	end           context.CancelCauseFunc
	restartPauses *retry.Backoff
	// restarting is locked for writing during a restart, which replaces the fields below.
	restarting sync.RWMutex
	supervisor sync.WaitGroup
	closing    sync.Once

	server      *natsServer
	auth        *authenticator
	peerLimiter *peerLimiter

	// fleetConn is the broker's own connection to the account of nodes and callers.
	// brokersConn is its connection to the account that only brokers can use.
	fleetConn, brokersConn *nats.Conn
	mux                    *bus.Mux
	store                  *store.Store
	storeHealth            *storeHealth
	replica                *replica
	peers                  *peerReports // Nil for a standalone broker.
	roster                 *roster.Roster
	jobs                   *jobs.Service
	registrar              *registrar.Registrar
	attachments            *attachments.Service
	bundles                *bundles.Service
	proposals              *proposals.Service

	// ctx ends with life, or when restart is called.
	ctx     context.Context
	restart context.CancelFunc
	loops   []func(context.Context)
	flushes []func(context.Context) error
	running sync.WaitGroup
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
//
// If a full disk keeps the broker from starting, StartWith returns it all the same, so that
// mcod can report why. The broker then starts listening once there is room.
func StartWith(ctx context.Context, cfg *config.Config, log zerolog.Logger, observer Observer) (_ *Broker, err error) {
	b := &Broker{cfg: cfg, log: log, observer: observer, events: events.NewQueue(), listening: make(chan struct{})}
	if b.accessControl, b.cluster, err = configure(cfg, log); err != nil {
		return nil, err
	}
	if err := checkStateOwner(cfg); err != nil {
		return nil, err
	}
	if b.state, err = lockState(cfg); err != nil {
		return nil, err
	}
	b.space = diskspace.NewGuard(b.state.dir, b.members())
	b.restartPauses = retry.NewBackoff(time.Second, longestRestartPause)
	b.life, b.end = context.WithCancelCause(context.Background())
	port := config.BrokerPort.Get(cfg)
	full, err := b.startIfThereIsRoom(ctx)
	if full && port != 0 {
		b.address = net.JoinHostPort(config.BrokerHost.Get(cfg), strconv.Itoa(port))
		b.restarting.Lock()
		b.supervisor.Go(b.superviseOnceThereIsRoom)
		return b, nil
	}
	// A port that the system chooses is not known until the broker listens.
	if full && b.awaitRoom(ctx) {
		err = b.startWhenThereIsRoom(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.address = b.server.Addr().String()
	b.announceListening()
	b.supervisor.Go(b.supervise)
	return b, nil
}

func (b *Broker) announceListening() {
	b.log.Info().Str("address", b.Address()).Bool("tls", b.accessControl.TLS() != nil).Msg("the broker is listening")
	close(b.listening)
}

func (b *Broker) start(ctx context.Context) (err error) {
	b.ctx, b.restart = context.WithCancel(b.life)
	b.mux, b.storeHealth = bus.NewMux(), &storeHealth{checked: time.Now()}
	if err := b.state.prepare(ctx, b.cluster != nil, b.log); err != nil {
		return err
	}
	b.replica = &replica{resumed: b.state.hasClusterStore()}
	b.replica.copying.Store(b.cluster != nil && b.state.has(copyingFile))
	b.auth = newAuthenticator(b.accessControl, b.log)
	b.peerLimiter = newPeerLimiter(b.auth, b.log)
	b.auth.banned, b.auth.expel = b.peerLimiter.banned, b.peerLimiter.Expel
	var mayHaveLostData func() bool
	if b.replica.copying.Load() {
		mayHaveLostData = b.replica.mayHaveLostData
	}
	if b.server, err = startNATSServer(ctx, b.serverOptions(), b.auth, b.log, mayHaveLostData); err != nil {
		return err
	}
	b.replica.started = time.Now()
	// The broker makes all its own connections before it opens the store. By then, waiting nodes
	// may have taken every place, and would have to be turned away.
	if b.fleetConn, err = b.server.connect(fleetAccount); err != nil {
		return err
	}
	if b.mux.Bulk, err = b.server.connect(fleetAccount); err != nil {
		return err
	}
	if b.brokersConn, err = b.server.connect(brokersAccount); err != nil {
		return err
	}
	opts := store.Options{Replicas: 1, Running: b.storeRunning}
	if b.cluster != nil {
		b.peers = &peerReports{latest: map[string]peerReport{}}
		opts = store.Options{Replicas: b.members(), Majority: b.hasMajority}
	}
	opts.Admit = b.space.Admit
	if b.observer != nil {
		opts.ObserveWrite = b.observer.ObserveStoreWrite
		b.mux.Observe = b.observer.ObserveOperation
	}
	if b.store, err = store.New(b.brokersConn, opts); err != nil {
		return err
	}

	services := []func() error{
		b.serveRoster, b.serveJobs, b.serveProposals, b.serveBundles,
		b.serveEnrolment, b.serveHealth, b.serveRole, b.watchConnections, b.exchangeReports,
		b.keepBusyRoutes, b.serveEvents,
	}
	for _, serve := range services {
		if err := serve(); err != nil {
			return err
		}
	}
	if b.cluster != nil {
		b.background(b.openClusterStore)
		b.background(b.guardElections)
	} else if err := b.openStandaloneStore(ctx); err != nil {
		return err
	}
	// On a full disk the broker still relays calls, and watchStore writes this later.
	loginErr := b.state.writeLocalLogin(b.localLogin())
	if loginErr != nil && !b.space.Own().Full() {
		return loginErr
	}
	b.background(func(ctx context.Context) { b.watchStore(ctx, loginErr == nil) })
	b.storeHealth.set("", false)
	if err := b.mux.Serve(b.ctx, b.fleetConn, b.server.ID(), b.peerLimiter); err != nil {
		return err
	}
	for _, loop := range b.loops {
		b.running.Go(func() { loop(b.ctx) })
	}
	if err := b.server.flush(); err != nil {
		return err
	}
	b.auth.nodeRoom = newNodeRoom(b.cfg, len(b.server.conns))
	b.auth.startAccepting()
	return nil
}

func (b *Broker) serverOptions() *server.Options {
	opts := baseOptions(b.state.storeDir(b.cluster != nil))
	opts.Host, opts.Port = config.BrokerHost.Get(b.cfg), config.BrokerPort.Get(b.cfg)
	if bound, err := netip.ParseAddrPort(b.address); err == nil {
		opts.Port = int(bound.Port())
	} else if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	opts.MaxConn = maxConnections(b.cfg)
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

func (b *Broker) openStandaloneStore(ctx context.Context) error {
	// A bucket that a full disk kept from opening must not be created anew.
	if b.space.Own().Full() {
		if err := b.server.storeFault(); err != nil {
			return err
		}
	}
	if err := b.openStore(ctx); err != nil {
		return err
	}
	if err := b.roster.Load(ctx); err != nil {
		return fmt.Errorf("reading the roster: %w", err)
	}
	return nil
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

// members returns the number of brokers that are configured, this one included.
func (b *Broker) members() int {
	if b.cluster != nil {
		return len(b.cluster.members)
	}
	return 1
}

// Address is the host and port on which the broker listens.
func (b *Broker) Address() string { return b.address }

// Done is closed when the broker is closed or has failed. Close then returns the
// cause.
func (b *Broker) Done() <-chan struct{} { return b.life.Done() }

// Close writes pending state to the store and stops the broker. It is safe to call
// more than once.
func (b *Broker) Close() (err error) {
	b.closing.Do(func() {
		err = context.Cause(b.life)
		b.end(nil)
		b.supervisor.Wait()
		err = errors.Join(err, b.state.release())
	})
	return err
}
