package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// An exchange signs and sends one call's dispatches.
type exchange struct {
	*Caller
	order    transport.CallSpec
	request  protocol.Request // Not yet signed.
	delegate *protocol.Delegate
	fleet    protocol.Digest
	// only is the dispatch of a call that is not batched, signed beforehand.
	only      *dispatch
	instances map[string]string

	replies *collector
	record  *record // Nil if none is kept.

	ctx     context.Context // Ends on Close.
	stop    context.CancelFunc
	workers sync.WaitGroup
	leave   func() // Unsubscribes.
}

// A dispatch is a signed request and those that it goes to.
type dispatch struct {
	request protocol.Request
	targets []protocol.Target
	tree    protocol.Tree
	down    []string // Asked for, but no longer connected.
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
	x := &exchange{Caller: s.Caller, order: o, fleet: protocol.FleetDigest(o.Fleet), instances: make(map[string]string, len(o.Live))}
	live := make([]string, len(o.Live))
	for i, t := range o.Live {
		live[i], x.instances[t.Identity] = t.Identity, t.Instance
	}
	if x.request, err = protocol.Pack(o.Call, o.Sensitive); err != nil {
		return nil, err
	}
	if err := x.checkSize(x.request); err != nil {
		return nil, err
	}
	if x.delegate, err = s.delegateFor(ctx, &o, x.request); err != nil {
		return nil, err
	}
	// The first signature also seals the job's record. A batched call has no
	// dispatch yet, so it signs one for no target.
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
		x.only = first
	}

	x.ctx, x.stop = context.WithCancel(context.Background())
	if o.Record && s.isBroker {
		if x.record, err = x.openRecord(ctx, first.request); err != nil {
			x.stop()
			return nil, err
		}
	}
	x.replies = newCollector(x.ctx, x.provider, protocol.Sum(x.request.Call), o.Timeout, broadcast)
	x.leave = x.link.Subscribe(protocol.ReplySubject(s.inbox, o.Call.ID, "*"), replyBacklog, x.replies.receive)
	x.replies.start(&x.workers)
	if s.isBroker && !broadcast && !o.Call.Detached {
		x.workers.Go(x.follow)
	}
	return x, nil
}

// replyBacklog is far more than waits in practice, since receiving a frame only
// files it away.
const replyBacklog = 1 << 30

func (x *exchange) checkSize(req protocol.Request) error {
	size := len(req.Encode()) + protocol.MaxProof
	if size > protocol.MaxRequest {
		return protocol.ErrRequestTooLarge
	}
	if conn, err := x.link.Current(); err == nil && size > conn.MaxPayload() {
		return fmt.Errorf("the request is larger than the %d bytes that the NATS server takes", conn.MaxPayload())
	}
	return nil
}

func (x *exchange) sign(ctx context.Context, d protocol.Dispatch, life time.Duration) (protocol.Request, error) {
	now := time.Now()
	d.Fleet, d.Issued, d.Expires = x.fleet, protocol.At(now), protocol.At(now.Add(life))
	if x.delegate != nil {
		return x.delegate.Sign(x.request, d)
	}
	return x.request.Sign(ctx, x.provider, d)
}

// prepare signs the call for the present instances of some targets.
func (x *exchange) prepare(ctx context.Context, identities []string) (d *dispatch, err error) {
	if err := x.refresh(ctx, identities); err != nil {
		return nil, err
	}
	d = &dispatch{targets: make([]protocol.Target, 0, len(identities))}
	for _, identity := range identities {
		if instance := x.instances[identity]; instance != "" {
			d.targets = append(d.targets, protocol.Target{Identity: identity, Instance: instance})
		} else {
			d.down = append(d.down, identity)
		}
	}
	d.tree = blindTree(d.targets)
	d.request, err = x.sign(ctx, protocol.Dispatch{Targets: d.tree.Root()}, x.order.TTL)
	return d, err
}

// blindTree returns the tree of the targets and of one random leaf. Every proof
// depends on that leaf, so the broker, which gets the signed request for the job's
// record, cannot deliver it before this end has sent it.
func blindTree(targets []protocol.Target) protocol.Tree {
	if len(targets) > 0 {
		targets = append(slices.Clip(targets), protocol.Target{Instance: protocol.NewID()})
	}
	return protocol.NewTree(targets)
}

// refresh learns of targets that restarted or went down since they were
// selected, which in a rollout or after a prompt may be long ago.
func (x *exchange) refresh(ctx context.Context, identities []string) error {
	const fresh = 250 * time.Millisecond
	if !x.isBroker || len(identities) == 0 || time.Since(x.order.Selected) < fresh {
		return nil
	}
	for deadline := time.Now().Add(longestAwait); ; {
		now, err := Ask(ctx, x.Caller, protocol.OpPresence, protocol.PresenceQuery{Names: identities})
		if err != nil {
			return err
		}
		if len(now.Awaited) > 0 && time.Now().Before(deadline) && retry.Sleep(ctx, 100*time.Millisecond) {
			continue
		}
		for _, identity := range identities {
			switch live := now.Instances[identity]; {
			case slices.Contains(live, x.instances[identity]):
			case len(live) > 0 && protocol.ValidID(live[0]):
				x.instances[identity] = live[0]
			default:
				x.instances[identity] = ""
			}
		}
		return ctx.Err()
	}
}

// Send implements [transport.Exchange].
func (x *exchange) Send(ctx context.Context, identities []string) (down []string, err error) {
	d := x.only
	if d == nil {
		if err := x.record.checkCancelled(ctx); err != nil {
			return nil, err
		}
		if d, err = x.prepare(ctx, identities); err != nil {
			return nil, err
		}
	}
	conn, err := x.conn(ctx)
	if err != nil {
		return nil, err
	}
	x.replies.expect(d.targets, d.request.Digest())
	for _, identity := range d.down {
		x.replies.settle(identity, protocol.Down, "no longer connected")
	}
	// A node ignores a second copy, so whatever a lost connection may have
	// swallowed is sent again on the next.
	for attempt := 0; d.publish(conn) != nil || !x.flushed(ctx, conn); attempt++ {
		if conn, err = x.conn(ctx); err != nil || attempt == 2 {
			break
		}
	}
	x.replies.sent(d.targets)
	return d.down, nil
}

func (d *dispatch) publish(conn *bus.Conn) error {
	req := d.request
	for i, t := range d.targets {
		req.Proof = d.tree.Proof(i)
		if err := conn.Publish(protocol.RequestSubject(t), req.Encode()); err != nil {
			return err
		}
	}
	return nil
}

// flushed reports whether the connection outlived what was published on it. Only
// a detached call waits to know: any other learns it from the replies.
func (x *exchange) flushed(ctx context.Context, conn *bus.Conn) bool {
	return !x.order.Call.Detached || conn.Flush(ctx) == nil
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
func (x *exchange) Queue(ctx context.Context, identities []string, life time.Duration) error {
	if err := x.record.checkCancelled(ctx); err != nil {
		return err
	}
	targets := make([]protocol.Target, len(identities))
	for i, identity := range identities {
		targets[i].Identity = identity
	}
	req, err := x.sign(ctx, protocol.Dispatch{Targets: protocol.NewTree(targets).Root(), Queued: true}, life)
	if err != nil {
		return err
	}
	note := protocol.JobNote{ID: x.order.Call.ID, Queue: &protocol.JobQueue{Request: req.Encode(), Targets: identities}}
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

// Events implements [transport.Exchange].
func (x *exchange) Events() <-chan transport.Event { return x.replies.events }

// Close implements [transport.Exchange].
func (x *exchange) Close(outcomes []protocol.JobOutcome, closed bool) {
	x.leave()
	x.stop()
	x.workers.Wait()
	x.replies.close()
	x.record.close(outcomes, closed)
}
