package broker

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/wire/protocol"
)

// A connection is an authenticated connection of a node, a caller or a joining
// host.
type connection struct {
	id       uint64
	grant    access.Grant
	instance string
	address  string
	socket   net.Conn
	closed   atomic.Bool
}

// permissions lets the connection put questions only to the broker with the given id,
// which is its own. That broker's limits and bans then apply to all of its questions.
func (c *connection) permissions(serverID string) *server.Permissions {
	publish := slices.Clone(c.grant.Publish)
	for i, subject := range publish {
		if _, op, ok := protocol.ParseAskSubject(subject); ok {
			publish[i] = protocol.AskSubject(serverID, c.grant.Peer, op)
		}
	}
	return &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: publish},
		Subscribe: &server.SubjectPermission{Allow: c.grant.Subscribe},
	}
}

// nodeConnections counts a node's connections to this broker, and records when the
// count last changed.
type nodeConnections struct {
	open    int
	changed time.Time
}

// departedGrace is how long a node's messages may still arrive after it has
// disconnected.
const departedGrace = 10 * time.Second

func (a *authenticator) count(c *connection, change int) {
	if p := c.grant.Peer; p.Kind == protocol.KindNode {
		a.nodes[p.Name] = nodeConnections{a.nodes[p.Name].open + change, time.Now()}
	}
}

// hasNode reports whether a node is connected to this broker, or disconnected only
// recently.
func (a *authenticator) hasNode(identity string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, ok := a.nodes[identity]
	return ok
}

func (a *authenticator) forgetDepartedNodes() {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.nodes,
		func(_ string, v nodeConnections) bool { return v.open == 0 && time.Since(v.changed) > departedGrace })
}

func (a *authenticator) connection(id uint64) *connection {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.conns[id]
}

func (a *authenticator) connections() []*connection {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.AppendSeq(make([]*connection, 0, len(a.conns)), maps.Values(a.conns))
}

// disconnectIf closes the matching connections to this broker, and returns their
// number. They have left the roster by the time it returns.
func (a *authenticator) disconnectIf(match func(access.Grant) bool) (closed int) {
	for _, c := range a.connections() {
		if match(c.grant) {
			a.disconnect(c.id)
			closed++
		}
	}
	return closed
}

// grants returns the grant of each open connection to this broker.
func (a *authenticator) grants() (grants []access.Grant) {
	for _, c := range a.connections() {
		grants = append(grants, c.grant)
	}
	return grants
}

// remove forgets a connection that has closed. It reports false if that was done already.
func (a *authenticator) remove(id uint64) bool {
	a.mu.Lock()
	c := a.conns[id]
	if c != nil {
		delete(a.conns, id)
		a.count(c, -1)
	}
	a.mu.Unlock()
	if c != nil {
		c.closed.Store(true)
		c.releaseWriteBuffer()
	}
	return c != nil
}

// watchConnections learns of closed connections from nats-server's events. Events
// can be lost, so it also checks every connection periodically.
func (b *Broker) watchConnections() error {
	// A handler can outlast its server, and a restart replaces these fields.
	auth, roster, server := b.auth, b.roster, b.server
	disconnected := func(id uint64) {
		if auth.remove(id) {
			roster.Leave(id)
		}
	}
	auth.disconnect = func(id uint64) {
		_ = server.DisconnectClientByID(id) // Fails only if it has gone already.
		disconnected(id)
	}
	system, err := b.server.connect(systemAccount)
	if err != nil {
		return err
	}
	_, err = system.Subscribe("$SYS.ACCOUNT."+fleetAccount+".DISCONNECT", func(m *nats.Msg) {
		var event struct {
			Server struct{ ID string }
			Client struct{ ID uint64 }
		}
		if json.Unmarshal(m.Data, &event) == nil && event.Server.ID == server.ID() {
			disconnected(event.Client.ID)
		}
	})
	b.background(func(ctx context.Context) {
		<-ctx.Done() // nats-server reports no closed connections while it stops, and waits for their writes.
		for _, c := range b.auth.connections() {
			c.limitWrites()
		}
	})
	b.every(10*time.Second, func(context.Context) {
		for _, c := range b.auth.connections() {
			if b.server.GetClient(c.id) == nil {
				disconnected(c.id)
			}
		}
		b.auth.forgetDepartedNodes()
		b.peerLimiter.forgetIdlePeers()
	})
	return err
}
