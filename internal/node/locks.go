package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

const (
	// lockConfirmTimeout limits the time from asking for a call's locks to starting its
	// action. It is longer than an election among the brokers. The holds last that much longer
	// than the action may, so a late answer cannot let the action outlast them.
	lockConfirmTimeout = 15 * time.Second
	// lockStopTime allows for ending the processes of an action that reached its time limit.
	lockStopTime = 5 * time.Second
	// lockDropWait is how long a result waits for the broker to end the holds.
	lockDropWait = 3 * time.Second
)

// holdLocks has the broker confirm that the call's locks have not passed to another run, and
// keep them for an action with this time limit. After an error, the action must not start.
func (r *request) holdLocks(limit time.Duration) error {
	if len(r.Locks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, lockConfirmTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	length := lockConfirmTimeout + limit + lockStopTime
	for _, lock := range r.Locks {
		hold := protocol.LockHold{LockRef: lock, Call: r.ID, For: length.Milliseconds()}
		_, err := askUntilAnswered(ctx, r.node.link, protocol.OpLockHold, hold)
		if err == nil && time.Now().After(deadline) {
			err = errors.New("the broker's answer came too late")
		}
		if err != nil {
			r.dropLocks(false) // The broker may have stored a hold all the same.
			return agents.Errorf(agents.OtherError, "not started: the lock %s was not confirmed: %v", lock.Name, err)
		}
	}
	return nil
}

// dropLocksAfter ends the holds of an action that returned err. If its command is still running,
// they last until that ends. If other work may be going on, they are left to expire.
func (r *request) dropLocksAfter(err error) {
	if is[agents.LeftRunningError](err) {
		r.commandAdopted = r.node.adoptCommand(r.node.command(r.key), commandHolds{Call: r.ID, Locks: r.Locks})
	} else {
		r.dropLocks(false)
	}
}

// dropLocks ends this node's holds for the call, or only its reservations if it was refused.
// It waits a moment, so that the locks are free when the caller has the result. Without a
// broker it goes on in the background.
func (r *request) dropLocks(refused bool) {
	if len(r.Locks) == 0 {
		return
	}
	select {
	case <-r.node.dropHolds(r.Locks, r.ID, refused):
	case <-time.After(lockDropWait):
	}
}

// dropHoldsOfUnfinished ends the holds of a request that the previous run of the daemon left
// open, unless one of its programs still runs.
func (n *Node) dropHoldsOfUnfinished(e journal.Entry, orphans []runner.Orphan) {
	running := slices.ContainsFunc(orphans, func(o runner.Orphan) bool { return o.Label == string(e.Key) })
	if len(e.Locks) > 0 && !running && n.link != nil {
		n.dropHolds(e.Locks, e.ID, false)
	}
}

// dropHolds ends a call's holds in the background, and then closes the channel.
func (n *Node) dropHolds(locks []protocol.LockRef, call string, refused bool) <-chan struct{} {
	done := make(chan struct{})
	n.background.Go(func() {
		defer close(done)
		for _, lock := range locks {
			drop := protocol.LockDrop{LockRef: lock, Call: call, Refused: refused}
			if _, err := askUntilAnswered(n.ctx, n.link, protocol.OpLockDrop, drop); err != nil {
				n.log.Warn().Err(err).Str("lock", lock.Name).Msg("cannot end a hold on a lock; it is left to expire")
			}
		}
	})
	return done
}
