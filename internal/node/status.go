package node

import (
	"sync/atomic"
	"time"

	"example.org/muster/internal/agent/builtin/rpcutil"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/wire/protocol"
)

type counters struct {
	total, validated, unvalidated, expired atomic.Uint64
	passed, filtered, denied, replies      atomic.Uint64
	succeeded, failed                      atomic.Uint64
	// draining is set once the node starts no more actions.
	draining atomic.Bool
}

func (c *counters) snapshot() rpcutil.Counters {
	return rpcutil.Counters{
		Total:       c.total.Load(),
		Validated:   c.validated.Load(),
		Unvalidated: c.unvalidated.Load(),
		TTLExpired:  c.expired.Load(),
		Passed:      c.passed.Load(),
		Filtered:    c.filtered.Load(),
		Denied:      c.denied.Load(),
		Replies:     c.replies.Load(),
	}
}

func (c *counters) count(outcome protocol.Outcome) {
	switch outcome {
	case protocol.OK:
		c.succeeded.Add(1)
	case protocol.Failed:
		c.failed.Add(1)
	case protocol.Denied:
		c.denied.Add(1)
	}
}

// Status is a node's current state, for monitoring.
type Status struct {
	Identity string
	Started  time.Time
	// Broker is the address of the broker that the node is connected to, or "".
	Broker string
	rpcutil.Counters
	Succeeded, Failed uint64
	// Running counts actions, and Undelivered the results that wait for a broker.
	Running, Undelivered int
	Facts                *factsource.Snapshot
	// Agents are the active ones, sorted.
	Agents []string
}

// Status returns the node's present state.
func (n *Node) Status() Status {
	s := n.components.Load()
	status := Status{
		Identity: n.self.Identity, Started: n.started, Counters: n.counters.snapshot(),
		Succeeded: n.counters.succeeded.Load(), Failed: n.counters.failed.Load(),
		Running: len(n.actionSlots), Undelivered: n.outbox.size(),
		Facts: s.facts.Current(), Agents: s.agents.Load().names,
	}
	if n.link != nil {
		if conn, err := n.link.Current(); err == nil {
			status.Broker = conn.Address()
		}
	}
	return status
}

// Joined is closed once the node has first connected to NATS and, where the
// server has a roster, is in it.
func (n *Node) Joined() <-chan struct{} { return n.registrar.joined }
