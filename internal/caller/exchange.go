package caller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// An exchange signs and sends one call's dispatches.
type exchange struct {
	*Caller
	order    transport.CallSpec
	request  protocol.Request // Not yet signed.
	delegate *protocol.Delegate
	fleet    protocol.Digest
	proposed protocol.ProposalProofs
	// single is the one dispatch of a call that is not batched. It is signed in Open.
	single    *dispatch
	instances map[string]string

	replies *collector
	record  *record // Nil if none is kept.

	ctx     context.Context // Ends on Close.
	stop    context.CancelFunc
	workers sync.WaitGroup
	leave   func() // Unsubscribes.
}

// Open implements [transport.Session].
func (s *session) Open(ctx context.Context, o transport.CallSpec) (transport.Exchange, error) {
	return s.open(ctx, o, false)
}

func (s *session) open(ctx context.Context, o transport.CallSpec, broadcast bool) (_ *exchange, err error) {
	if o.MustRecord && !s.isBroker {
		return nil, bus.ErrStockServer
	}
	o.Call.Scheme, o.Call.Caller, o.Call.Inbox = s.provider.Scheme(), s.provider.Name(), s.inbox
	x := &exchange{
		Caller: s.Caller, order: o, fleet: protocol.FleetDigest(o.Fleet),
		instances: make(map[string]string, len(o.Live)),
	}
	live := make([]string, len(o.Live))
	for i, t := range o.Live {
		live[i], x.instances[t.Identity] = t.Identity, t.Instance
	}
	if x.request, err = protocol.PackSalted(o.Call, o.Sensitive, o.Salt); err != nil {
		return nil, err
	}
	if o.Call.Proposal != nil {
		if err := checkProposed(x.request); err != nil {
			return nil, err
		}
		x.proposed = protocol.NewProposalProofs(o.Proposed)
	}
	if err := x.checkSize(x.request); err != nil {
		return nil, err
	}
	if x.delegate, err = s.delegateFor(ctx, &o, x.request); err != nil {
		return nil, err
	}
	// The job's record stores the first signed request. A batched call has no dispatch yet, so
	// it signs one with no targets for that purpose.
	if o.Batched {
		live = nil
	}
	first, err := x.prepare(ctx, live)
	if err != nil {
		return nil, err
	}
	if err := x.checkSize(first.request); err != nil {
		return nil, err
	}
	if !o.Batched {
		x.single = first
	}

	x.ctx, x.stop = context.WithCancel(context.Background())
	if o.Record && s.isBroker {
		if x.record, err = x.openRecord(ctx, first.request); err != nil {
			x.stop()
			return nil, err
		}
	}
	x.replies = newCollector(x.ctx, x.provider, protocol.Sum(x.request.Call), o.Timeout, broadcast)
	if x.record != nil {
		x.replies.copies = &replyCopies{frames: map[string][]spooled{}}
	}
	x.leave = x.link.Subscribe(protocol.ReplySubject(s.inbox, o.Call.ID, "*"), replyBacklog, x.replies.receive)
	x.replies.start(&x.workers)
	if !broadcast && !o.Call.Detached {
		x.startMonitor()
	}
	return x, nil
}

// checkProposed returns an error for a call that every node would refuse as other than its proposal.
func checkProposed(req protocol.Request) error {
	call, err := protocol.DecodeCall(req.Call)
	if err != nil {
		return err
	}
	if _, err := call.Proposed(); err != nil {
		return fmt.Errorf("proposal %s: %w", call.ProposalID(), err)
	}
	return nil
}

// replyBacklog is the most bytes of replies that wait to be received. Few do in practice,
// because receiving a frame only queues it.
const replyBacklog = 1 << 30

func (x *exchange) checkSize(req protocol.Request) error {
	size := len(req.Encode()) + protocol.MaxProof
	if x.order.Call.Proposal != nil {
		size += protocol.MaxProof
	}
	if size > protocol.MaxRequest {
		return protocol.ErrRequestTooLarge
	}
	if conn, err := x.link.Current(); err == nil && size > conn.MaxPayload() {
		return fmt.Errorf("the request is larger than the %d bytes that the NATS server takes", conn.MaxPayload())
	}
	return nil
}

// Send implements [transport.Exchange].
func (x *exchange) Send(ctx context.Context, identities []string) (down []string, err error) {
	if x.order.Call.Detached {
		return x.detach(ctx, identities)
	}
	d := x.single
	if d == nil {
		if d, err = x.prepareBatch(ctx, identities); err != nil {
			return nil, err
		}
	}
	conn, err := x.conn(ctx)
	if err == nil && x.single != nil { // The connection may have taken a failover's time.
		err = x.ready()
	}
	if err != nil {
		return nil, err
	}
	x.replies.expect(d)
	for _, identity := range d.down {
		x.replies.setFallback(identity, protocol.Down, goneDown)
	}
	// If the connection is lost, everything is sent again on the next one. That is safe,
	// because a node ignores a second copy.
	for attempt := 0; d.publish(conn) != nil; attempt++ {
		if conn, err = x.conn(ctx); err != nil || attempt == 2 || x.record.isCancelled(ctx) {
			break
		}
	}
	x.replies.sent(d.targets)
	x.record.noteDown(ctx, d.down)
	return d.down, nil
}

func (x *exchange) broadcast(ctx context.Context) error {
	req, err := x.sign(ctx, protocol.Dispatch{Broadcast: true}, x.order.TTL)
	if err != nil {
		return err
	}
	conn, err := x.conn(ctx)
	if err != nil {
		return err
	}
	x.replies.listen(req.Digest())
	return conn.Publish(protocol.BroadcastSubject(x.order.Call.Collective), req.Encode())
}

// Queue implements [transport.Exchange].
func (x *exchange) Queue(ctx context.Context, groups []protocol.QueueLimit, life time.Duration) error {
	if err := x.record.checkCancelled(ctx); err != nil {
		return err
	}
	var identities []string
	for _, group := range groups {
		identities = append(identities, group.Targets...)
	}
	req, err := x.sign(ctx, protocol.Dispatch{Targets: protocol.NewIdentityTree(identities).Root(), Queued: true}, life)
	if err != nil {
		return err
	}
	queue := protocol.JobQueue{Request: req.Encode(), Targets: identities, Limits: groups, Proposed: x.order.Proposed}
	note := protocol.JobNote{ID: x.order.Call.ID, Queue: &queue}
	state, err := Ask(ctx, x.Caller, protocol.OpJobNote, note)
	if err == nil && state.CancelledBy != "" {
		err = errors.New(cancelled(state))
	}
	if err != nil {
		// Whatever the broker answered, it has seen a request that it could deliver.
		return transport.MaybeQueuedError{Err: err}
	}
	return nil
}

// Expiry implements [transport.Exchange]. A call that may be queued always has a delegate.
func (x *exchange) Expiry() security.Expiry {
	expirer, ok := x.provider.(security.Expirer)
	if !ok || x.delegate == nil {
		return security.Expiry{}
	}
	return expirer.Expiry(x.delegate.Signature())
}

// Events implements [transport.Exchange].
func (x *exchange) Events() <-chan transport.Event { return x.replies.events }

// Close implements [transport.Exchange].
func (x *exchange) Close(outcomes []protocol.JobOutcome, closed bool) {
	x.leave()
	x.stop()
	x.workers.Wait()
	x.replies.close()
	if x.record != nil {
		x.record.close(outcomes, closed, x.replies.copies)
		x.replies.copies.spool.close()
	}
}
