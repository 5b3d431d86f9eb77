package broker

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/wire/protocol"
)

// A door authenticates connections for nats-server, and remembers those that
// it has admitted.
type door struct {
	gate     *access.Gate
	log      zerolog.Logger
	accounts map[string]*server.Account
	// secret logs in the broker's own connections, and backupSecret a backup's.
	secret, backupSecret string
	barred               func(protocol.Peer) bool
	kick                 func(connection uint64)

	line    *turnstile
	ready   chan struct{}
	release sync.Once
	closed  atomic.Bool

	mu    sync.Mutex
	conns map[uint64]*connection
	nodes map[string]visits
}

// maxClones bounds one identity's connections, so that one node's key cannot use
// up broker.max_connections, or fill the buffers of many.
const maxClones = 4

func newDoor(gate *access.Gate, log zerolog.Logger) *door {
	ready := make(chan struct{})
	return &door{
		gate: gate, log: log, accounts: map[string]*server.Account{},
		secret: rand.Text(), backupSecret: rand.Text(),
		line: newTurnstile(ready), ready: ready, conns: map[uint64]*connection{}, nodes: map[string]visits{},
	}
}

// open lets in the clients, which wait until then.
func (d *door) open() { d.release.Do(func() { close(d.ready) }) }

func (d *door) shut() {
	d.closed.Store(true)
	d.open()
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Check implements server.Authentication.
func (d *door) Check(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	switch {
	case c.Kind() != server.CLIENT || opts.Nkey != "" || opts.JWT != "":
		return false
	case same(opts.Password, d.secret) && d.accounts[opts.Username] != nil:
		c.RegisterUser(&server.User{Account: d.accounts[opts.Username]})
		return true
	case same(opts.Password, d.backupSecret):
		c.RegisterUser(&server.User{Account: d.accounts[innerAccount], Permissions: backupPermissions()})
		return true
	}
	if <-d.ready; d.closed.Load() || c.RemoteAddress() == nil {
		return false
	}
	d.line.leave(c.RemoteAddress())
	conn, err := d.admit(c)
	if err != nil {
		d.log.Warn().Err(err).Stringer("address", c.RemoteAddress()).Msg("refused a connection")
		return false
	}
	c.RegisterUser(&server.User{
		Username: conn.grant.Peer.Name, Account: d.accounts[fleetAccount], ConnectionDeadline: conn.grant.Until,
		Permissions: conn.permissions(),
	})
	return true
}

func (d *door) admit(c server.ClientAuthentication) (*connection, error) {
	opts := c.GetOpts()
	claim, err := protocol.ParseClaim(opts.Name)
	if err != nil {
		return nil, err
	}
	if d.barred(claim.Peer) {
		return nil, errors.New(claim.Name + " was disconnected for misbehaving, and must wait")
	}
	grant, err := d.gate.Admit(access.Login{
		TLS: c.GetTLSConnectionState(), User: opts.Username, Password: opts.Password, Remote: c.RemoteAddress(), Claim: claim,
	})
	if err != nil {
		return nil, err
	}
	conn := &connection{id: c.GetID(), grant: grant, instance: claim.Instance, address: c.RemoteAddress().String()}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns[conn.id] != nil {
		return nil, errors.New("it logged in twice on one connection")
	}
	if p := grant.Peer; p.Kind == protocol.KindNode && d.nodes[p.Name].open >= maxClones {
		return nil, fmt.Errorf("%s already has %d connections to this broker", p.Name, maxClones)
	}
	d.conns[conn.id] = conn
	d.count(conn, +1)
	return conn, nil
}
