package node

import (
	"context"
	"time"
)

// poll looks for changed facts, classes and agents, and prunes the journal, until the
// node stops. With fixed, it does not look for changes.
func (n *Node) poll(fixed bool) {
	const pruneEvery = 8
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for round := 1; ; round++ {
		select {
		case <-n.actionCtx.Done():
			return
		case <-tick.C:
		}
		if !fixed {
			n.pollOnce()
		}
		n.resetIfRequested(n.actionCtx)
		if round%catchUpEvery == 0 {
			n.catchUpSoon()
		}
		if round%pruneEvery == 0 {
			n.journal.Prune(time.Now())
			n.answers.prune(time.Now())
			n.earlyKills.prune(time.Now())
		}
	}
}

// pollOnce looks for changes once. It holds the components as a request does, so
// that a reload does not close them while they are being polled.
func (n *Node) pollOnce() {
	c := n.acquireComponents()
	if c == nil {
		return
	}
	defer n.releaseComponents(c)
	if c.poll(n.actionCtx) {
		n.registrar.notifyChange()
	}
}

// poll rereads the facts and the agents' files, and reports whether the node's
// registration has changed.
func (c *components) poll(ctx context.Context) (changed bool) {
	changed = c.facts.Poll(ctx)
	remade := c.remakeChangedAgents(ctx)
	if c.scanner != nil && c.scanner.Poll(ctx) || remade {
		c.publishAgents()
		return true
	}
	return changed
}
