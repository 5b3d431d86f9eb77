package caller

import (
	"context"
	"slices"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A dispatch is a signed request and the targets that it is for.
type dispatch struct {
	request protocol.Request
	targets []protocol.Target
	tree    protocol.Tree
	down    []string // Asked for, but no longer connected.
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
	d.tree = saltedTree(d.targets)
	d.request, err = x.sign(ctx, protocol.Dispatch{Targets: d.tree.Root()}, x.order.TTL)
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

// refresh learns of targets that restarted or went down since they were
// selected, which in a rollout or after a prompt may be long ago.
func (x *exchange) refresh(ctx context.Context, identities []string) error {
	const fresh = 250 * time.Millisecond
	if !x.isBroker || len(identities) == 0 || time.Since(x.order.Selected) < fresh {
		return nil
	}
	for deadline := time.Now().Add(maxReconnectWait); ; {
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
