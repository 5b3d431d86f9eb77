package broker

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/wire/protocol"
)

type connection struct {
	id       uint64
	grant    access.Grant
	instance string
	address  string
	gone     atomic.Bool
}

func (c *connection) permissions() *server.Permissions {
	return &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: c.grant.Publish},
		Subscribe: &server.SubjectPermission{Allow: c.grant.Subscribe},
	}
}

// visits is how many connections a node has here, and when the last one closed.
type visits struct {
	open int
	left time.Time
}

// lingerFor is how long a node's messages may still be on their way after it left.
const lingerFor = 10 * time.Second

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
