package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// Deliver publishes a message as [Conn.Send] does, and waits until the broker
// acknowledges it.
func (c *Conn) Deliver(ctx context.Context, subject string, data []byte) error {
	_, err := c.await(ctx, answerTimeout, func(reply string) error {
		return c.paceIfLarge(ctx, len(data), func() error { return c.nc.PublishRequest(subject, reply, data) })
	})
	return err
}

const (
	// answerTimeout is how long a broker has for an answer. It does not include the time
	// for which the question or the answer is on its way.
	answerTimeout = 30 * time.Second
	// A link counts as backed up if a round trip takes longer than slowRoundTrip, and as
	// stalled if nothing arrives for stallTimeout meanwhile.
	slowRoundTrip = 2 * time.Second
	stallTimeout  = 3 * time.Second
)

// An answer collects the chunks that come back for one question.
type answer struct {
	body []byte
	done chan error
}

// await calls send with a new reply subject, and waits for the answer there.
func (c *Conn) await(ctx context.Context, patience time.Duration, send func(reply string) error) ([]byte, error) {
	if !c.IsBroker() {
		return nil, ErrStockServer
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

	if err := send(reply); err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	ctx, cancel := context.WithTimeout(ctx, maxBacklogWait)
	defer cancel()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		select {
		case err := <-a.done:
			return a.body, err
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		case <-ctx.Done():
			return nil, c.noAnswer(ctx.Err())
		case <-timer.C:
		}
		// The question or its answer may be waiting behind other data.
		started := time.Now()
		err := c.CatchUp(ctx, stallTimeout)
		backedUp := err == nil && time.Since(started) > slowRoundTrip
		if !backedUp && len(a.done) == 0 && !errors.Is(err, ErrDisconnected) {
			return nil, c.noAnswer(cmp.Or(ctx.Err(), context.DeadlineExceeded))
		}
		timer.Reset(patience)
	}
}

func (c *Conn) publishQuestion(ctx context.Context, subject, reply string, body []byte) error {
	return writeChunks(body, func(chunk []byte) error {
		return c.paceIfLarge(ctx, len(chunk), func() error { return c.nc.PublishRequest(subject, reply, chunk) })
	})
}

func (c *Conn) noAnswer(cause error) error {
	return fmt.Errorf("no answer from the broker at %s: %w", c.address, cause)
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
// the error is a *protocol.Refusal. The broker has 30 s, as in [AskWithin], or until
// the deadline of ctx if it has one.
func Ask[Q, A any](ctx context.Context, via Asker, op protocol.Op[Q, A], question Q) (A, error) {
	if _, bounded := ctx.Deadline(); bounded {
		return AskWithin(ctx, via, maxBacklogWait, op, question)
	}
	return AskWithin(ctx, via, answerTimeout, op, question)
}

// AskWithin is Ask with a limit on the time that the broker takes. Unlike a deadline,
// the limit does not expire while the answer may be waiting behind data that arrive.
func AskWithin[Q, A any](
	ctx context.Context, via Asker, patience time.Duration, op protocol.Op[Q, A], question Q,
) (answer A, err error) {
	c, err := via.Current()
	if err != nil {
		return answer, err
	}
	body, err := encode(question)
	if err != nil {
		return answer, err
	}
	subject := protocol.AskSubject(c.server, c.peer, string(op))
	body, err = c.await(ctx, patience, func(reply string) error { return c.publishQuestion(ctx, subject, reply, body) })
	if err != nil {
		return answer, err
	}
	if err := decode(body, &answer); err != nil {
		return answer, fmt.Errorf("reading the broker's answer: %w", err)
	}
	return answer, nil
}
