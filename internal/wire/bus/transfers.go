package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// AskAhead is [Ask] for a question that others follow before it is answered. It calls sent once
// the question is on its way, and no longer uses question by then.
func AskAhead[A any](
	ctx context.Context, c *Conn, op protocol.Op[[]byte, A], question []byte, sent func(),
) (answer A, err error) {
	subject := protocol.AskSubject(c.server, c.peer, string(op))
	body, err := c.await(ctx, answerTimeout, func(reply string) error {
		err := c.publishQuestion(ctx, subject, reply, question)
		if err == nil {
			sent()
		}
		return err
	})
	if err != nil {
		return answer, err
	}
	if err := decode(body, &answer); err != nil {
		return answer, fmt.Errorf("reading the broker's answer: %w", err)
	}
	return answer, nil
}

// maxBulkAnswers is how many questions of one bulk operation a broker works on at once. That bounds
// the memory of the answers, and what the handlers ask of the store.
const maxBulkAnswers = 16

// HandleInOrder is [Handle] for an operation whose questions from one peer are served one after
// another, in the order of their arrival.
func HandleInOrder[Q, A any](
	m *Mux, kind protocol.Kind, op protocol.Op[Q, A], limit int,
	serve func(ctx context.Context, from protocol.Peer, question Q) (A, error),
) {
	Handle(m, kind, op, limit, serve)
	m.routes[routeKey{kind, string(op)}].inOrder = true
}

// HandleBulk is [Handle] for an operation with large answers that a whole fleet asks for at once.
// Few are served at a time, and on [Mux.Bulk], so that no other answer waits behind them.
func HandleBulk[Q any](
	m *Mux, kind protocol.Kind, op protocol.Op[Q, []byte], limit int,
	serve func(ctx context.Context, from protocol.Peer, question Q) ([]byte, error),
) {
	Handle(m, kind, op, limit, serve)
	m.routes[routeKey{kind, string(op)}].bulkSlots = make(chan struct{}, maxBulkAnswers)
}

// A turn is a question's place in line. Its handler may start once wait has returned nil, and
// calls done when it has answered.
type turn struct {
	// previous, unless nil, is closed when the question before this one has been answered.
	previous <-chan struct{}
	answered chan struct{}
	slots    chan struct{}
	hasSlot  bool
}

// takeTurn must be called in the order of the questions' arrival, with the mux's lock held.
func (r *route) takeTurn(load *peerLoad) turn {
	t := turn{slots: r.bulkSlots}
	if r.inOrder {
		t.previous, t.answered = load.lastInOrder, make(chan struct{})
		load.lastInOrder = t.answered
	}
	return t
}

func (t *turn) wait(ctx context.Context) error {
	if t.previous == nil && t.slots == nil {
		return nil
	}
	select {
	case <-t.previous:
	case t.slots <- struct{}{}:
		t.hasSlot = true
	case <-ctx.Done():
		return errBusy()
	}
	return nil
}

func (t *turn) done() {
	if t.answered != nil {
		close(t.answered)
	}
	if t.hasSlot {
		<-t.slots
	}
}

// answer serves a question in its turn, and publishes the answer.
func (m *Mux) answer(
	ctx context.Context, nc *nats.Conn, r *route, t turn, from protocol.Peer, reply string, body []byte,
) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer t.done()
	if err := t.wait(ctx); err != nil {
		return err
	}
	answer, err := r.serve(ctx, from, body)
	if err != nil {
		return err
	}
	writer := &m.answers
	if t.hasSlot && m.Bulk != nil {
		nc, writer = m.Bulk, &m.bulkAnswers
	}
	// This fails only while the broker stops.
	_ = writer.write(answer, func(chunk []byte) error { return nc.Publish(reply, chunk) })
	return nil
}
