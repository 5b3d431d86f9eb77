package broker

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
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

// visits is how many connections a node has here, and when the last one closed.
type visits struct {
	open int
	left time.Time
}

// maxClones bounds one identity's connections, so that one node's key cannot use
// up broker.max_connections, or fill the buffers of many.
const maxClones = 4

// lingerFor is how long a node's messages may still be on their way after it left.
const lingerFor = 10 * time.Second

type connection struct {
	id       uint64
	grant    access.Grant
	instance string
	address  string
	gone     atomic.Bool
}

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

func (c *connection) permissions() *server.Permissions {
	return &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: c.grant.Publish},
		Subscribe: &server.SubjectPermission{Allow: c.grant.Subscribe},
	}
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

func (d *door) count(c *connection, change int) {
	if p := c.grant.Peer; p.Kind == protocol.KindNode {
		d.nodes[p.Name] = visits{d.nodes[p.Name].open + change, time.Now()}
	}
}

// hasNode reports whether a node is connected here, or was a moment ago.
func (d *door) hasNode(identity string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, ok := d.nodes[identity]
	return ok
}

func (d *door) tidy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.nodes, func(_ string, v visits) bool { return v.open == 0 && time.Since(v.left) > lingerFor })
}

func (d *door) connection(id uint64) *connection {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conns[id]
}

func (d *door) connections() []*connection {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.AppendSeq(make([]*connection, 0, len(d.conns)), maps.Values(d.conns))
}

// disconnectIf closes the connections to this broker that match, and returns
// their number. Their nodes are down by the time that it returns.
func (d *door) disconnectIf(match func(access.Grant) bool) (closed int) {
	for _, c := range d.connections() {
		if match(c.grant) {
			d.kick(c.id)
			closed++
		}
	}
	return closed
}

// grants returns those of the live connections to this broker.
func (d *door) grants() (grants []access.Grant) {
	for _, c := range d.connections() {
		grants = append(grants, c.grant)
	}
	return grants
}

func (b *Broker) disconnected(id uint64) {
	b.door.mu.Lock()
	c := b.door.conns[id]
	if c != nil {
		delete(b.door.conns, id)
		b.door.count(c, -1)
	}
	b.door.mu.Unlock()
	if c != nil {
		c.gone.Store(true)
		b.roster.Leave(id)
	}
}

// watchConnections learns of closed connections from nats-server's events. Those
// can be lost, so it also looks for itself now and then.
func (b *Broker) watchConnections() error {
	b.door.kick = func(id uint64) {
		_ = b.engine.DisconnectClientByID(id) // Fails only if it has gone already.
		b.disconnected(id)
	}
	system, err := b.engine.connect(systemAccount)
	if err != nil {
		return err
	}
	_, err = system.Subscribe("$SYS.ACCOUNT."+fleetAccount+".DISCONNECT", func(m *nats.Msg) {
		var event struct {
			Server struct{ ID string }
			Client struct{ ID uint64 }
		}
		if json.Unmarshal(m.Data, &event) == nil && event.Server.ID == b.engine.ID() {
			b.disconnected(event.Client.ID)
		}
	})
	b.every(10*time.Second, func(context.Context) {
		for _, c := range b.door.connections() {
			if b.engine.GetClient(c.id) == nil {
				b.disconnected(c.id)
			}
		}
		b.door.tidy()
		b.guard.tidy()
	})
	return err
}
