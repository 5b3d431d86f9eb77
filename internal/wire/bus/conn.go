package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

var (
	// ErrCannotConnect reports that an attempt to connect to a broker failed.
	ErrCannotConnect = errors.New("cannot connect to the broker")
	// ErrDisconnected reports that there is no connection to a broker now.
	ErrDisconnected = errors.New("not connected to a broker")
	// ErrStockServer reports a question put to a NATS server that is not a
	// Muster broker.
	ErrStockServer = errors.New("this needs a Muster broker (mcod broker); a stock NATS server has no roster or store")
)

// A Conn is one connection to one server. It is never reconnected.
type Conn struct {
	nc      *nats.Conn
	address string
	peer    protocol.Peer
	server  string // The id of a Muster broker; empty for a stock server.
	inbox   string
	socket  *activityConn
	pacer   pacer

	ctx context.Context
	end context.CancelCauseFunc

	mu            sync.Mutex
	questionCount uint64
	waiting       map[string]*answer
}

func newConn(address string, peer protocol.Peer) *Conn {
	c := &Conn{address: address, peer: peer, pacer: newPacer(), waiting: map[string]*answer{}}
	c.inbox = protocol.Inbox(peer) + protocol.NewID()[:16] + "."
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) start() error {
	c.socket.speakUp.Store(new(func() {
		_ = c.nc.FlushTimeout(time.Millisecond) // Only the ping matters, and not its answer.
	}))
	if !strings.HasPrefix(c.nc.ConnectedServerName(), protocol.ServerPrefix) {
		return nil
	}
	c.server = c.nc.ConnectedServerId()
	_, err := c.nc.Subscribe(c.inbox+"*", c.receive)
	return err
}

func (c *Conn) markLost(cause error) {
	if cause == nil {
		cause = nats.ErrConnectionClosed
	}
	c.end(fmt.Errorf("%w: lost %s: %w", ErrDisconnected, c.address, cause))
}

// Context ends when the connection does.
func (c *Conn) Context() context.Context { return c.ctx }

// Address is the broker's, as configured.
func (c *Conn) Address() string { return c.address }

// Peer is the identity that the broker authenticated for this connection.
func (c *Conn) Peer() protocol.Peer { return c.peer }

// IsBroker reports whether the server is a Muster broker, not a stock one.
func (c *Conn) IsBroker() bool { return c.server != "" }

// ID is the number by which the server knows this connection.
func (c *Conn) ID() uint64 {
	id, _ := c.nc.GetClientID() // It is zero after the connection has closed.
	return id
}

// MaxPayload is the largest message that the server takes.
func (c *Conn) MaxPayload() int { return int(c.nc.MaxPayload()) }

// Publish queues a message for sending.
func (c *Conn) Publish(subject string, data []byte) error { return c.nc.Publish(subject, data) }

// Flush returns once the server has read all that was published.
func (c *Conn) Flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.nc.FlushWithContext(ctx)
}
