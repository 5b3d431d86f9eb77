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

// An authenticator authenticates connections for nats-server, and tracks the ones
// that it has accepted.
type authenticator struct {
	accessControl *access.Controller
	log           zerolog.Logger
	accounts      map[string]*server.Account
	serverID      string
	// secret is the password of the broker's own connections, and backupSecret is
	// that of the backup command.
	secret, backupSecret string
	banned               func(protocol.Peer) bool
	expel                func(protocol.Peer, error)
	disconnect           func(connection uint64)

	handshakes *handshakeLimiter
	gate       *startGate
	closed     atomic.Bool

	nodeRoom nodeRoom // It is set before the gate opens.

	mu    sync.Mutex
	conns map[uint64]*connection
	nodes map[string]nodeConnections
}

// maxConnectionsPerNode limits the connections of one identity, so that one node's
// key cannot use up broker.max_connections or the memory for write buffers.
const maxConnectionsPerNode = 4

func newAuthenticator(accessControl *access.Controller, log zerolog.Logger) *authenticator {
	gate := newStartGate()
	return &authenticator{
		accessControl: accessControl,
		log:           log,
		accounts:      map[string]*server.Account{},
		secret:        rand.Text(),
		backupSecret:  rand.Text(),
		handshakes:    newHandshakeLimiter(gate),
		gate:          gate,
		conns:         map[uint64]*connection{},
		nodes:         map[string]nodeConnections{},
	}
}

// startAccepting lets clients log in. Until it is called, their logins block.
func (a *authenticator) startAccepting() { a.gate.open() }

// stopAccepting refuses all further logins, including those that are blocked.
func (a *authenticator) stopAccepting() {
	a.closed.Store(true)
	a.startAccepting()
}

func secretsEqual(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Check implements server.Authentication.
func (a *authenticator) Check(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	switch {
	case c.Kind() != server.CLIENT || opts.Nkey != "" || opts.JWT != "":
		return false
	case secretsEqual(opts.Password, a.secret) && a.accounts[opts.Username] != nil:
		c.RegisterUser(&server.User{Account: a.accounts[opts.Username]})
		return true
	case secretsEqual(opts.Password, a.backupSecret):
		c.RegisterUser(&server.User{Account: a.accounts[brokersAccount], Permissions: backupPermissions()})
		return true
	}
	if a.gate.wait(nil) != nil || a.closed.Load() || c.RemoteAddress() == nil {
		return false
	}
	a.handshakes.release(c.RemoteAddress())
	conn, err := a.admit(c)
	if err == nil {
		err = a.register(c, conn)
	}
	if err != nil {
		a.log.Warn().Err(err).Stringer("address", c.RemoteAddress()).Msg("refused a connection")
		return false
	}
	return true
}

// register puts an admitted connection in the fleet's account, behind a filter. It gets
// its permissions only when the filter starts, because nats-server has already read
// whatever came together with the login.
func (a *authenticator) register(c server.ClientAuthentication, conn *connection) error {
	peer, nothing := conn.grant.Peer, &server.SubjectPermission{Deny: []string{">"}}
	c.RegisterUser(&server.User{
		Username: peer.Name, Account: a.accounts[fleetAccount], ConnectionDeadline: conn.grant.Until,
		Permissions: &server.Permissions{Publish: nothing, Subscribe: nothing},
	})
	permit := func() { c.RegisterUser(&server.User{Permissions: conn.permissions(a.serverID)}) }
	refuse := func(fault error) {
		if peer.Kind == protocol.KindCaller {
			a.log.Warn().Err(fault).Str(string(peer.Kind), peer.Name).Msg("closed a connection")
			return
		}
		a.expel(peer, fault)
	}
	return filterSocket(c, peer.Kind, permit, refuse)
}

func (a *authenticator) admit(c server.ClientAuthentication) (*connection, error) {
	opts := c.GetOpts()
	claim, err := protocol.ParseClaim(opts.Name)
	if err != nil {
		return nil, err
	}
	if err := a.checkBan(claim.Peer); err != nil {
		return nil, err
	}
	grant, err := a.accessControl.Admit(access.Login{
		TLS:      c.GetTLSConnectionState(),
		User:     opts.Username,
		Password: opts.Password,
		Remote:   c.RemoteAddress(),
		Claim:    claim,
	})
	if err != nil {
		return nil, err
	}
	socket, err := limitWriteBuffer(c, grant.Peer.Kind)
	if err != nil {
		return nil, err
	}
	conn := &connection{
		id: c.GetID(), grant: grant, instance: claim.Instance, address: c.RemoteAddress().String(), socket: socket,
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// A ban that began during the login did not find this connection to close.
	if err := a.checkBan(claim.Peer); err != nil {
		return nil, err
	}
	if a.conns[conn.id] != nil {
		return nil, errors.New("it logged in twice on one connection")
	}
	if p := grant.Peer; p.Kind == protocol.KindNode && a.nodes[p.Name].open >= maxConnectionsPerNode {
		return nil, fmt.Errorf("%s already has %d connections to this broker", p.Name, maxConnectionsPerNode)
	}
	if room := a.nodeRoom; grant.Peer.Kind == protocol.KindNode && len(a.conns) >= room.connections {
		return nil, fmt.Errorf("%s leaves room for only %d connections before nodes are refused",
			room.setBy, room.connections)
	}
	a.conns[conn.id] = conn
	a.count(conn, +1)
	return conn, nil
}

func (a *authenticator) checkBan(p protocol.Peer) error {
	if a.banned(p) {
		return errors.New(p.Name + " was disconnected for misbehaving, and must wait")
	}
	return nil
}
