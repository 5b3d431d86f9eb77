package node

import (
	"context"
	"errors"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// askUntilAnswered repeats a question until the broker answers it or refuses it for good, or
// until ctx ends.
func askUntilAnswered[Q, A any](ctx context.Context, link *bus.Link, op protocol.Op[Q, A], question Q) (A, error) {
	backoff := retry.NewBackoff(100*time.Millisecond, 4*time.Second)
	for {
		conn, err := link.Await(ctx)
		if err != nil {
			var none A
			return none, err
		}
		answer, err := bus.Ask(ctx, conn, op, question)
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		final := refused && refusal.Code != protocol.CodeNoStore && refusal.Code != protocol.CodeBusy
		if err == nil || final || errors.Is(err, bus.ErrStockServer) || !backoff.Wait(ctx) {
			return answer, err
		}
	}
}
