package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// These are the NATS accounts. Nodes and callers share fleetAccount, which has no
// JetStream.
const (
	fleetAccount   = "fleet"
	brokersAccount = "brokers"
	systemAccount  = "system"
)

// handshakeTimeout is long because a whole fleet may connect at once.
const handshakeTimeout = 30 * time.Second

// A natsServer is the embedded nats-server and the broker's own connections to it.
type natsServer struct {
	*server.Server
	auth  *authenticator
	log   zerolog.Logger
	conns []*nats.Conn
	// maxConns is the limit on all connections, the broker's own included.
	maxConns int
}

func baseOptions(storeDir string) *server.Options {
	return &server.Options{
		ServerName:             protocol.ServerPrefix,
		NoSigs:                 true,
		DisableJetStreamBanner: true,
		Accounts: []*server.Account{
			server.NewAccount(fleetAccount),
			server.NewAccount(brokersAccount),
			server.NewAccount(systemAccount),
		},
		SystemAccount: systemAccount,
		JetStream:     true,
		StoreDir:      storeDir,
		SyncAlways:    true,
		// By default JetStream refuses every write once it holds 75% of the space that
		// was free at the start. Package diskspace sets the limits instead.
		JetStreamMaxStore: 1 << 56,

		TLSTimeout:  handshakeTimeout.Seconds(),
		AuthTimeout: 2 * handshakeTimeout.Seconds(),
		// A dead link is closed after at most four intervals.
		PingInterval: 12 * time.Second,
		MaxPingsOut:  2,
		// nats.go drops a connection if the server's first ping arrives before the
		// answer to its login.
		DisableShortFirstPing: true,
		// The payload limit leaves room for a request's proof, and the control line
		// for a login that claims many collectives.
		MaxPayload:     protocol.MaxRequest + 4<<10,
		MaxControlLine: 80 << 10,
		MaxPending:     maxPendingPerCaller,
		WriteDeadline:  writeTimeout,
		// Most subjects are used only once, so the cache rarely helps, and every new
		// subscription would have to search it.
		NoSublistCache:   true,
		MaxSubs:          4096,
		MaxClosedClients: 1,
	}
}

// startNATSServer returns once the server accepts connections. mayHaveLostData is nil unless
// this is a cluster member that has yet to get a whole copy; see [preferenceFilter].
func startNATSServer(
	ctx context.Context, opts *server.Options, auth *authenticator, log zerolog.Logger, mayHaveLostData func() bool,
) (*natsServer, error) {
	opts.CustomClientAuthentication = auth
	embedded, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	auth.serverID = embedded.ID()
	s := &natsServer{Server: embedded, auth: auth, log: log, maxConns: opts.MaxConn}
	fatal := make(chan string, 1)
	var logger server.Logger = serverLog{log, fatal}
	debug := mayHaveLostData != nil
	if debug {
		logger = preferenceFilter{logger, embedded.NodeName(), mayHaveLostData}
	}
	embedded.SetLoggerV2(logger, debug, false, false)
	for _, name := range []string{fleetAccount, brokersAccount, systemAccount} {
		if auth.accounts[name], err = embedded.LookupAccount(name); err != nil {
			return nil, err
		}
	}
	// This fails because JetStream has not started, but it marks the account. Start
	// then opens the account's streams before the cluster can ask for them.
	_ = auth.accounts[brokersAccount].EnableJetStream(nil, nil)
	embedded.Start()
	for err == nil && len(fatal) == 0 && !embedded.ReadyForConnections(time.Millisecond) {
		err = ctx.Err()
	}
	if err == nil && len(fatal) > 0 {
		err = fmt.Errorf("the broker cannot start: %s", <-fatal)
	}
	if err == nil && !auth.accounts[brokersAccount].JetStreamEnabled() {
		err = auth.accounts[brokersAccount].EnableJetStream(nil, nil)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// connect opens an in-process connection that may use every subject of an account. It counts
// toward the limit on connections, so clients that wait for the broker's start may have to go.
func (s *natsServer) connect(account string) (*nats.Conn, error) {
	if len(s.conns) >= s.maxConns {
		return nil, fmt.Errorf("a limit of %d connections leaves no room for the broker's own", s.maxConns)
	}
	deadline := time.Now().Add(handshakeTimeout)
	nc, err := s.dial(account)
	if err != nil {
		s.log.Warn().Err(err).Msg("the broker cannot connect to itself; refusing clients until it has started, to make room")
		s.auth.gate.shed()
	}
	for err != nil && s.Running() && time.Now().Before(deadline) {
		time.Sleep(redialPause)
		nc, err = s.dial(account)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting within the broker: %w", err)
	}
	s.conns = append(s.conns, nc)
	return nc, nil
}

const redialPause = 10 * time.Millisecond

// dial makes one attempt. The server drops a connection that falls too far behind, so it is set
// to reconnect.
func (s *natsServer) dial(account string) (*nats.Conn, error) {
	return nats.Connect(
		"",
		nats.InProcessServer(s.Server),
		nats.UserInfo(account, s.auth.secret),
		nats.Timeout(handshakeTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(redialPause),
		nats.ReconnectJitter(0, 0),
		nats.SyncQueueLen(store.MaxReadMessages), // By default each read of the store allocates 512 KB.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.log.Warn().Err(err).Msg("the broker is falling behind")
		}),
	)
}

// flush returns once the server has received everything that the broker sent.
func (s *natsServer) flush() error {
	for _, nc := range s.conns {
		if err := nc.FlushTimeout(handshakeTimeout); err != nil {
			return err
		}
	}
	return nil
}

// newestRoutes maps the id of each server that this one has a route to, to the
// connection id of the newest such route.
func (s *natsServer) newestRoutes() map[string]uint64 {
	routes, _ := s.Routez(nil) // It has no way to fail.
	newest := map[string]uint64{}
	for _, route := range routes.Routes {
		if route.RemoteID != "" {
			newest[route.RemoteID] = max(newest[route.RemoteID], route.Rid)
		}
	}
	return newest
}

func (s *natsServer) close() {
	for _, nc := range s.conns {
		nc.Close()
	}
	s.Shutdown()
	s.WaitForShutdown()
}
