package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A LockedError reports that another run holds a lock.
type LockedError struct {
	Name string
	// Holder is the other run's caller, host and process, as that run reported them.
	Holder string
	Since  time.Time
	// Running counts the nodes on which that run's actions may still be running. Node is the
	// one that can keep the lock longest, which is until Until.
	Running int
	Node    string
	Until   time.Time
	// Nodes lists all those nodes, sorted. [Client.FreeLock] frees the lock of one that is dead.
	Nodes []string
}

func (e *LockedError) Error() string {
	const layout = "2006-01-02 15:04:05 UTC"
	text := fmt.Sprintf("the lock %s is held by %s, since %s", e.Name, e.Holder, e.Since.UTC().Format(layout))
	if e.Running == 0 {
		return text
	}
	const most = 20
	named := e.Nodes[:min(len(e.Nodes), most)]
	if len(named) == 0 {
		named = []string{e.Node}
	}
	nodes := strings.Join(named, " ")
	if e.Running > len(named) {
		nodes += fmt.Sprintf(" and %d more", e.Running-len(named))
	}
	const format = "%s; its action has not ended on %s, and can keep the lock until %s"
	return fmt.Sprintf(format, text, nodes, e.Until.UTC().Format(layout))
}

// A Lock is a name that one run at a time holds, across all control hosts. It is renewed in
// the background. Another run can take it once it is released, or 15 s after its holder dies,
// but never while an action that started under it is within its time limit and has not ended.
type Lock struct {
	client *Client
	lease  transport.Lease
}

// heldLocks lists the locks that a client has taken and not released.
type heldLocks struct {
	mu   sync.Mutex
	refs []protocol.LockRef
}

func (h *heldLocks) add(ref protocol.LockRef) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refs = append(h.refs, ref)
}

func (h *heldLocks) remove(ref protocol.LockRef) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refs = slices.DeleteFunc(h.refs, func(held protocol.LockRef) bool { return held == ref })
}

func (h *heldLocks) list() []protocol.LockRef {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.refs)
}

// Lock takes the named lock. If another run holds it, the error is a *LockedError.
//
// Every call that this client starts before [Lock.Release] runs under the lock: a node starts
// it only if no other run has taken the lock since. Such a call cannot be queued, and its action
// cannot be one that returns while its work goes on. Use [Client.Fork] for unrelated calls.
func (c *Client) Lock(ctx context.Context, name string) (*Lock, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	if !protocol.ValidName(name) {
		return nil, fmt.Errorf("%.80q is not a lock's name: use letters, digits and _ . -", name)
	}
	lease, state, err := broker.Lock(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("taking the lock %s: %w", name, err)
	}
	if !state.Acquired {
		return nil, &LockedError{
			Name: name, Holder: state.Holder, Since: state.Since.Time(),
			Running: state.Running, Node: state.Node, Until: state.Until.Time(), Nodes: state.Nodes,
		}
	}
	c.locks.add(lease.Ref())
	return &Lock{c, lease}, nil
}

// Lost returns a channel that is closed if the lock could not be renewed. Another run may
// then take the lock, so use the channel as an [Observer]'s Stop.
func (l *Lock) Lost() <-chan struct{} { return l.lease.Lost() }

// Release gives the lock up. It is free as soon as the actions that started under it have
// ended. Release may be called more than once.
func (l *Lock) Release() {
	l.client.locks.remove(l.lease.Ref())
	l.lease.Release()
}

// FreedLock is the result of [Client.FreeLock]. Its lists are sorted, and are never nil.
type FreedLock struct {
	// Freed holds the nodes whose holds were ended.
	Freed []string `json:"freed"`
	// Connected holds the named nodes that keep the lock because they are connected.
	Connected []string `json:"connected"`
	// Holding holds all the nodes that still keep the lock.
	Holding []string `json:"holding"`
}

// FreeLock stops some nodes from keeping a lock for actions whose end they have not reported.
// Only an administrator may call it. A connected node is left alone unless force is set. FreeLock
// stops no action, and does not take the lock from a run that still renews it.
func (c *Client) FreeLock(ctx context.Context, name string, nodes []string, force bool) (FreedLock, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return FreedLock{}, err
	}
	done, err := broker.FreeLock(ctx, protocol.LockFree{Name: name, Nodes: nodes, Force: force})
	if len(done.Freed) > 0 {
		c.sent.Store(true)
	}
	return FreedLock{
		Freed:     append([]string{}, done.Freed...),
		Connected: append([]string{}, done.Connected...),
		Holding:   append([]string{}, done.Holding...),
	}, err
}

// CheckLockable returns an error if the client holds a lock that could not cover an action
// with these checked inputs.
func (c *Client) CheckLockable(agent string, action agents.Action, inputs agents.Inputs) error {
	if len(c.locks.list()) == 0 || !action.RunsInBackground(inputs) {
		return nil
	}
	advice := "use an action that waits"
	if action.WaitInput != "" {
		advice = "set " + action.WaitInput + "=true"
	}
	const format = "%s %s returns while its work goes on, so a lock cannot cover it; %s, or take no lock"
	return fmt.Errorf(format, agent, action.Name, advice)
}

// bindLocks puts the plan under the locks that the client holds now. A ping, a kill and a dry
// run start no action, and need none.
func (p *Plan) bindLocks() error {
	c := p.session.client
	if p.req.needsNoAgent() || p.req.DryRun {
		return nil
	}
	p.locks = c.locks.list()
	if len(p.locks) > 0 && p.req.Queue > 0 {
		return errors.New("a lock cannot cover a queued call, which runs whenever a node returns; use one or the other")
	}
	inputs, _ := withoutCostlyPatterns(p.Action, p.req.Inputs).Check(p.req.Inputs, p.secretNames()...)
	return c.CheckLockable(p.req.Agent, p.Action, inputs)
}

// reserveLocks keeps a detached call's locks until each target has started or refused it, for
// at most the time given. A time of zero withdraws that.
func (p *Plan) reserveLocks(ctx context.Context, length time.Duration) error {
	if !p.detached() || len(p.locks) == 0 {
		return nil
	}
	broker, err := p.session.client.transport.Broker()
	if err != nil {
		return err
	}
	for _, lock := range p.locks {
		hold := protocol.LockHold{LockRef: lock, Call: p.ID, For: length.Milliseconds()}
		reservation := protocol.LockReservation{LockHold: hold, Nodes: slices.Concat(p.Batches...)}
		if err := broker.ReserveLock(ctx, reservation); err != nil {
			return fmt.Errorf("keeping the lock %s for the job: %w", lock.Name, err)
		}
	}
	return nil
}

// open reserves the call's locks, and opens its exchange.
func (p *Plan) open(ctx context.Context, spec transport.CallSpec) (exchange transport.Exchange, err error) {
	// A node whose clock is behind accepts the request for longer.
	err = p.reserveLocks(ctx, p.req.TTL+protocol.MaxSkew)
	if err == nil {
		exchange, err = p.session.transport.Open(ctx, spec)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = p.reserveLocks(ctx, 0) // If this fails, the reservations expire by themselves.
	}
	return exchange, err
}
