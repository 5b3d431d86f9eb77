package roster

import (
	"slices"
	"time"
)

// reconnectGrace is how long nodes that lost their broker are waited for, after the
// last one of them that came back.
const reconnectGrace = 10 * time.Second

// A gracePeriod is a group of nodes that lost their broker together, and the time from
// which those that are still away count as down. A large fleet takes long to return, so
// each node that does extends the period. It does so only once, however often it
// reconnects.
type gracePeriod struct {
	until time.Time
	// nodes holds those to report as having left. After a broker's start, others are awaited too.
	nodes []*node
}

func (n *node) isAwaited(now time.Time) bool {
	return len(n.sessions) == 0 && n.grace != nil && now.Before(n.grace.until)
}

// connectedNode returns the node that is about to get a session. One that the roster
// lacks is new or ephemeral, and is in no grace period. Such nodes can keep arriving for
// ever, and are no sign that the known ones are returning.
func (r *Roster) connectedNode(identity string) *node {
	known := r.nodes[identity] != nil
	n := r.node(identity)
	if !known {
		n.grace = nil
	}
	return n
}

// noteReturn takes a node that has connected out of its grace period, and extends the
// period for the others.
func (r *Roster) noteReturn(n *node) {
	period, now := n.grace, time.Now()
	n.grace = nil
	if period != nil && now.Before(period.until) {
		period.until = now.Add(reconnectGrace)
		r.returned++
	}
}

// expire ends the wait for nodes that have not come back in time.
func (r *Roster) expire(now time.Time) {
	r.gracePeriods = slices.DeleteFunc(r.gracePeriods, func(period *gracePeriod) bool {
		if now.Before(period.until) {
			return false
		}
		for _, n := range period.nodes {
			if r.nodes[n.identity] == n && len(n.sessions) == 0 && n.grace == period {
				if r.isCoordinator() {
					r.announce("left", n)
				}
				r.removeIfUnlisted(n)
			}
		}
		period.nodes = nil
		r.changes++
		return true
	})
}

// OwesEvents reports whether a node might get no "left" event if this broker stopped. A broker
// that starts does not know which nodes were awaited, nor any ephemeral node.
func (r *Roster) OwesEvents() bool {
	now := r.lockAndExpire()
	defer r.mu.Unlock()
	if len(r.gossip.peers) > 0 {
		return false
	}
	for _, period := range r.gracePeriods {
		if slices.ContainsFunc(period.nodes, func(n *node) bool { return n.isAwaited(now) }) {
			return true
		}
	}
	for _, n := range r.local {
		if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral {
			return true
		}
	}
	return false
}
