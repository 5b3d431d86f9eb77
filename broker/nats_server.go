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

// The accounts. Nodes and callers share the first, which has no JetStream.
const (
	fleetAccount  = "fleet"
	innerAccount  = "brokers"
	systemAccount = "system"
)

// handshakeTime is generous because a whole fleet connects at once.
const handshakeTime = 30 * time.Second

// An engine is the embedded nats-server, and the broker's connections to it.
type engine struct {
	*server.Server
	door  *door
	log   zerolog.Logger
	conns []*nats.Conn
}

func baseOptions(storeDir string) *server.Options {
	return &server.Options{
		ServerName: protocol.ServerPrefix, NoSigs: true, DisableJetStreamBanner: true,
		Accounts:      []*server.Account{server.NewAccount(fleetAccount), server.NewAccount(innerAccount), server.NewAccount(systemAccount)},
		SystemAccount: systemAccount,
		JetStream:     true, StoreDir: storeDir, SyncAlways: true,

		TLSTimeout: handshakeTime.Seconds(), AuthTimeout: 2 * handshakeTime.Seconds(),
		// A dead link is closed after at most four intervals.
		PingInterval: 12 * time.Second, MaxPingsOut: 2,
		// nats.go drops a connection whose first ping overtakes the answer to its login.
		DisableShortFirstPing: true,
		// A request has room for its proof, and a claim for many collectives.
		MaxPayload: protocol.MaxRequest + 4<<10, MaxControlLine: 80 << 10,
		MaxPending: 256 << 20, WriteDeadline: 20 * time.Second,
		// Nearly every subject is used once, and each new subscription would search the cache.
		NoSublistCache: true,
		MaxSubs:        4096, MaxClosedClients: 1,
	}
}

func startEngine(ctx context.Context, opts *server.Options, d *door, log zerolog.Logger) (*engine, error) {
	opts.CustomClientAuthentication = d
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	e := &engine{Server: s, door: d, log: log}
	fatal := make(chan string, 1)
	s.SetLoggerV2(serverLog{log, fatal}, false, false, false)
	for _, name := range []string{fleetAccount, innerAccount, systemAccount} {
		if d.accounts[name], err = s.LookupAccount(name); err != nil {
			return nil, err
		}
	}
	s.Start()
	for err == nil && len(fatal) == 0 && !s.ReadyForConnections(time.Millisecond) {
		err = ctx.Err()
	}
	if err == nil && len(fatal) > 0 {
		err = fmt.Errorf("the broker cannot start: %s", <-fatal)
	}
	if err == nil {
		err = d.accounts[innerAccount].EnableJetStream(nil, nil)
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// connect opens a connection within the process, which may use every subject of
// an account. The server drops one that falls too far behind, so it reconnects.
func (e *engine) connect(account string) (*nats.Conn, error) {
	nc, err := nats.Connect("", nats.InProcessServer(mendedServer{e.Server}), nats.UserInfo(account, e.door.secret),
		nats.Timeout(handshakeTime), nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.SyncQueueLen(store.LongestAnswer), // By default each read of the store allocates 512 KB.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			e.log.Warn().Err(err).Msg("the broker is falling behind")
		}))
	if err != nil {
		return nil, fmt.Errorf("connecting within the broker: %w", err)
	}
	e.conns = append(e.conns, nc)
	return nc, nil
}

// flush returns once the server has all that the broker has sent it.
func (e *engine) flush() error {
	for _, nc := range e.conns {
		if err := nc.FlushTimeout(handshakeTime); err != nil {
			return err
		}
	}
	return nil
}

// linked returns the ids of the servers to which there is a route.
func (e *engine) linked() (ids []string) {
	routes, _ := e.Routez(nil) // It has no way to fail.
	seen := map[string]bool{"": true}
	for _, route := range routes.Routes {
		if !seen[route.RemoteID] {
			seen[route.RemoteID], ids = true, append(ids, route.RemoteID)
		}
	}
	return ids
}

func (e *engine) close() {
	for _, nc := range e.conns {
		nc.Close()
	}
	e.Shutdown()
	e.WaitForShutdown()
}
