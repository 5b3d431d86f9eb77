package bus

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// Deliver publishes a message and waits until the broker acknowledges it.
func (c *Conn) Deliver(ctx context.Context, subject string, data []byte) error {
	_, err := c.await(ctx, func(reply string) error { return c.nc.PublishRequest(subject, reply, data) })
	return err
}

// answerTimeout bounds the wait for a broker's answer when the context does not.
const answerTimeout = 30 * time.Second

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
		ctx, cancel = context.WithTimeout(ctx, answerTimeout)
		defer cancel()
	}
	a := &answer{done: make(chan error, 1)}
	c.mu.Lock()
	c.questionCount++
	reply := c.inbox + strconv.FormatUint(c.questionCount, 36)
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
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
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

// An Asker provides a connection to ask on. A [Conn] provides itself, and a [Link]
// provides its current connection.
type Asker interface {
	Current() (*Conn, error)
}

// Current returns c itself.
func (c *Conn) Current() (*Conn, error) { return c, nil }

// Ask sends a question to the broker and returns its answer. If the broker refuses,
// the error is a *protocol.Refusal. If ctx has no deadline, Ask waits 30 s.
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
