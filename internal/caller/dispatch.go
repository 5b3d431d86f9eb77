package caller

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A dispatch is a signed request and the targets that it is for.
type dispatch struct {
	request  protocol.Request
	targets  []protocol.Target
	tree     protocol.Tree
	proposed protocol.ProposalProofs
	expires  time.Time // No node starts the request after this.
	down     []string  // Asked for, but no longer connected.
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
func (x *exchange) prepare(ctx context.Context, identities []string) (*dispatch, error) {
	if _, err := x.refresh(ctx, identities); err != nil {
		return nil, err
	}
	return x.signFor(ctx, identities)
}

// recheckCancelAfter is how long Ready may take before a batch asks again whether the job is cancelled.
const recheckCancelAfter = time.Second

// prepareBatch is prepare for a batch, which must first be noted in the record. The note and the
// question about the targets' instances travel together. A batch that has to wait after its note
// asks again whether it may be sent.
func (x *exchange) prepareBatch(ctx context.Context, identities []string) (*dispatch, error) {
	refreshing, stop := context.WithCancel(ctx)
	defer stop()
	var (
		presence  errgroup.Group
		refreshed time.Time
		waited    bool
	)
	presence.Go(func() (err error) {
		waited, err = x.refresh(refreshing, identities)
		refreshed = time.Now()
		return err
	})
	err := x.record.noteSending(ctx, identities, len(identities) == len(x.order.Live))
	noted := time.Now()
	if err == nil {
		err = x.ready()
	}
	if err != nil {
		stop()
		_ = presence.Wait() // The first error says why nothing is sent.
		return nil, err
	}
	err = presence.Wait()
	if time.Since(refreshed) > transport.Fresh { // The note may have waited through a failover.
		var again bool
		again, err = x.refresh(ctx, identities)
		waited = waited || again
	}
	if err == nil && (waited || time.Since(noted) > recheckCancelAfter || x.record.seenCancelled()) {
		if err = x.record.checkCancelled(ctx); err == nil {
			err = x.ready()
		}
	}
	if err != nil {
		return nil, err
	}
	return x.signFor(ctx, identities)
}

// ready returns an error if the call's owner no longer wants anything sent.
func (x *exchange) ready() error {
	if x.order.Ready == nil {
		return nil
	}
	return x.order.Ready()
}

// signFor signs the call for the last known instances of some targets.
func (x *exchange) signFor(ctx context.Context, identities []string) (d *dispatch, err error) {
	d = &dispatch{targets: make([]protocol.Target, 0, len(identities)), proposed: x.proposed}
	for _, identity := range identities {
		if instance := x.instances[identity]; instance != "" {
			d.targets = append(d.targets, protocol.Target{Identity: identity, Instance: instance})
		} else {
			d.down = append(d.down, identity)
		}
	}
	d.tree = saltedTree(d.targets)
	d.request, err = x.sign(ctx, protocol.Dispatch{Targets: d.tree.Root()}, x.order.TTL)
	d.expires = time.Now().Add(x.order.TTL)
	return d, err
}

// saltedTree returns the Merkle tree of the targets and one random leaf. Every proof
// depends on that leaf. So the broker, which gets the signed request for the job's record,
// cannot deliver it to a node before the client has sent it there.
func saltedTree(targets []protocol.Target) protocol.Tree {
	if len(targets) > 0 {
		targets = append(slices.Clip(targets), protocol.Target{Instance: protocol.NewID()})
	}
	return protocol.NewTree(targets)
}

// refresh learns of targets that restarted, went down or got a clone since they were
// selected, which in a rollout or after a prompt may be long ago. Only a plain call that
// is sent straight after its selection saves the question. It reports whether it has
// waited for returning nodes.
func (x *exchange) refresh(ctx context.Context, identities []string) (waited bool, err error) {
	justSelected := !x.order.Batched && time.Since(x.order.Selected) < transport.Fresh
	if !x.isBroker || len(identities) == 0 || justSelected {
		return false, nil
	}
	for wait := (returnWait{}); ; waited = true {
		now, err := Ask(ctx, x.Caller, protocol.OpPresence, protocol.PresenceQuery{Names: identities})
		if err != nil {
			return waited, err
		}
		if len(now.Awaited) > 0 && wait.continues(now.Returned) && retry.Sleep(ctx, 100*time.Millisecond) {
			continue
		}
		for _, identity := range identities {
			live := now.Instances[identity]
			x.instances[identity] = ""
			// As in a selection, the instance that registered last is called.
			if len(live) > 0 && protocol.ValidID(live[len(live)-1]) {
				x.instances[identity] = live[len(live)-1]
			}
			if len(live) > 1 && x.order.OnClones != nil {
				x.order.OnClones(identity, len(live))
			}
		}
		return waited, ctx.Err()
	}
}

func (d *dispatch) publish(conn *bus.Conn) error {
	for i := range d.targets {
		if err := d.publishTo(conn, i); err != nil {
			return err
		}
	}
	return nil
}

// publishTo sends the request to the target at an index.
func (d *dispatch) publishTo(conn *bus.Conn, i int) error {
	req := d.request
	req.Proof, req.ProposalProof = d.tree.Proof(i), d.proposed.For(d.targets[i].Identity)
	return conn.Publish(protocol.RequestSubject(d.targets[i]), req.Encode())
}
