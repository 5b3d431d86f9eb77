package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

var (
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

	alive context.Context
	end   context.CancelCauseFunc

	mu      sync.Mutex
	asked   uint64
	waiting map[string]*answer
}

func newConn(address string, peer protocol.Peer) *Conn {
	c := &Conn{address: address, peer: peer, waiting: map[string]*answer{}}
	c.inbox = protocol.Inbox(peer) + protocol.NewID()[:16] + "."
	c.alive, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) start() error {
	if !strings.HasPrefix(c.nc.ConnectedServerName(), protocol.ServerPrefix) {
		return nil
	}
	c.server = c.nc.ConnectedServerId()
	_, err := c.nc.Subscribe(c.inbox+"*", c.receive)
	return err
}

func (c *Conn) lose(cause error) {
	if cause == nil {
		cause = nats.ErrConnectionClosed
	}
	c.end(fmt.Errorf("%w: lost %s: %w", ErrDisconnected, c.address, cause))
}

// Context ends when the connection does.
func (c *Conn) Context() context.Context { return c.alive }

// Address is the broker's, as configured.
func (c *Conn) Address() string { return c.address }

// Peer is who the broker takes this end for.
func (c *Conn) Peer() protocol.Peer { return c.peer }

// IsBroker reports whether the server is a Muster broker, not a stock one.
func (c *Conn) IsBroker() bool { return c.server != "" }

// ID is the number by which the server knows this connection.
func (c *Conn) ID() uint64 {
	id, _ := c.nc.GetClientID() // Zero once closed, when nothing can use it.
	return id
}

// MaxPayload is the largest message that the server takes.
func (c *Conn) MaxPayload() int { return int(c.nc.MaxPayload()) }

// Publish queues a message for sending.
func (c *Conn) Publish(subject string, data []byte) error { return c.nc.Publish(subject, data) }

// Flush returns once the server has read all that was published.
func (c *Conn) Flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.nc.FlushWithContext(ctx)
}

// Deliver publishes a message and waits until the broker acknowledges it.
func (c *Conn) Deliver(ctx context.Context, subject string, data []byte) error {
	_, err := c.await(ctx, func(reply string) error { return c.nc.PublishRequest(subject, reply, data) })
	return err
}

// patience bounds the wait for a broker's answer when the context does not.
const patience = 30 * time.Second

// An answer collects the chunks that come back for one question.
type answer struct {
	body []byte
	done chan error
}

// await calls send with a new reply subject, and waits for the answer there.
func (c *Conn) await(ctx context.Context, send func(reply string) error) ([]byte, error) {
	if !c.IsBroker() {
		return nil, ErrStockServer
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	a := &answer{done: make(chan error, 1)}
	c.mu.Lock()
	c.asked++
	reply := c.inbox + strconv.FormatUint(c.asked, 36)
	c.waiting[reply] = a
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, reply)
		c.mu.Unlock()
	}()

	if err := send(reply); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	select {
	case err := <-a.done:
		return a.body, err
	case <-c.alive.Done():
		return nil, context.Cause(c.alive)
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer from the broker at %s: %w", c.address, ctx.Err())
	}
}

func (c *Conn) receive(m *nats.Msg) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.waiting[m.Subject]
	if a == nil {
		return
	}
	more, err := readChunk(&a.body, m.Data, maxAnswer)
	if m.Header.Get("Status") != "" {
		err = fmt.Errorf("the broker at %s is not serving: %w", c.address, nats.ErrNoResponders)
	}
	if !more || err != nil {
		delete(c.waiting, m.Subject)
		a.done <- err
	}
}

// An Asker is a [Conn], or a [Link] standing for its present one.
type Asker interface {
	Current() (*Conn, error)
}

// Current returns c itself.
func (c *Conn) Current() (*Conn, error) { return c, nil }

// Ask puts a question to the broker. If the broker refuses, the error is a
// *protocol.Refusal. Without a deadline in ctx it waits 30 s.
func Ask[Q, A any](ctx context.Context, via Asker, op protocol.Op[Q, A], question Q) (answer A, err error) {
	c, err := via.Current()
	if err != nil {
		return answer, err
	}
	body, err := encode(question)
	if err != nil {
		return answer, err
	}
	subject := protocol.AskSubject(c.server, c.peer, string(op))
	body, err = c.await(ctx, func(reply string) error { return writeChunks(c.nc, subject, reply, body) })
	if err != nil {
		return answer, err
	}
	if err := decode(body, &answer); err != nil {
		return answer, fmt.Errorf("reading the broker's answer: %w", err)
	}
	return answer, nil
}
