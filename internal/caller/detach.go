package caller

import (
	"context"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// detach is Send for a detached call. It hands the request to the brokers, which store it
// before they answer, and then deliver it.
func (x *exchange) detach(ctx context.Context, identities []string) (down []string, err error) {
	d := x.single
	if d == nil {
		if d, err = x.prepare(ctx, identities); err != nil {
			return nil, err
		}
	}
	if len(d.targets) > 0 {
		var note protocol.JobNote
		if note, err = x.detachNote(ctx, d.targets); err != nil {
			return nil, err
		}
		if _, err := x.conn(ctx); err != nil {
			return nil, err
		}
		if err := x.ready(); err != nil {
			return nil, err
		}
		err = x.handOver(ctx, note)
	}
	for _, identity := range d.down {
		x.replies.setFallback(identity, protocol.Down, goneDown)
	}
	return d.down, err
}

// detachNote signs the call twice: for the targets' present instances, and for any later ones.
func (x *exchange) detachNote(ctx context.Context, targets []protocol.Target) (protocol.JobNote, error) {
	request, err := x.sign(ctx, protocol.Dispatch{Targets: protocol.NewTree(targets).Root()}, x.order.TTL)
	if err != nil {
		return protocol.JobNote{}, err
	}
	identities := protocol.NewIdentityTree(protocol.Identities(targets)).Root()
	restart, err := x.sign(ctx, protocol.Dispatch{Targets: identities, Queued: true, Immediate: true}, x.order.TTL)
	if err != nil {
		return protocol.JobNote{}, err
	}
	return protocol.JobNote{
		Detach: &protocol.JobDetach{
			Request: request.Encode(), Restart: restart.Encode(), Targets: targets, Proposed: x.order.Proposed,
		},
		Wait: (x.order.TTL + x.order.Timeout).Milliseconds(),
	}, nil
}

func (x *exchange) handOver(ctx context.Context, note protocol.JobNote) error {
	state, err := x.record.mustNote(ctx, note)
	if err == nil {
		err = forbidsSending(state)
	}
	if err != nil {
		// Whatever went wrong, a broker may have got a request that it can deliver.
		return transport.MaybeQueuedError{Err: err}
	}
	return nil
}
