package roster

import (
	"slices"
	"strconv"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// reconnectGrace is how long nodes that lost their broker are waited for before
// they count as down.
const reconnectGrace = 10 * time.Second

// A gracePeriod is a group of nodes that lost their broker, and the time by which
// they must reconnect.
type gracePeriod struct {
	until time.Time
	nodes []*node
}

// Presence says which of the named nodes are connected, to any broker.
func (r *Roster) Presence(names []string) protocol.Presence {
	now := r.lockAndExpire()
	defer r.mu.Unlock()
	p := protocol.Presence{Epoch: r.epoch(), Instances: map[string][]string{}}
	for _, name := range names {
		switch n := r.nodes[name]; {
		case n != nil && len(n.sessions) > 0:
			p.Instances[name] = n.instances()
		case n != nil && n.isAwaited(now), n == nil && now.Before(r.started.Add(reconnectGrace)):
			// Just after a start, an unknown node may be ephemeral or known only to
			// another broker.
			p.Awaited = append(p.Awaited, name)
		}
	}
	return p
}

// lockAndExpire locks r.mu, drops lost brokers, ends expired grace periods and
// returns the current time. The caller must unlock r.mu.
func (r *Roster) lockAndExpire() time.Time {
	var routed []string
	if r.Cluster != nil {
		routed = r.Cluster.RoutedServers()
	}
	r.mu.Lock()
	now := time.Now()
	r.dropLostPeers(now, routed)
	r.expire(now)
	return now
}

// expire ends the wait for nodes that have not come back in time.
func (r *Roster) expire(now time.Time) {
	for len(r.gracePeriods) > 0 && !now.Before(r.gracePeriods[0].until) {
		for _, n := range r.gracePeriods[0].nodes {
			if r.nodes[n.identity] == n && len(n.sessions) == 0 && n.awaitedUntil.Equal(r.gracePeriods[0].until) {
				if r.isCoordinator() {
					r.announce("left", n)
				}
				r.removeIfUnlisted(n)
			}
		}
		r.gracePeriods = r.gracePeriods[1:]
		r.changes++
	}
}

// epoch returns a value that changes whenever the set of connected or awaited nodes
// does.
func (r *Roster) epoch() string { return r.epochPrefix + "-" + strconv.FormatUint(r.changes, 36) }

func (n *node) isAwaited(now time.Time) bool {
	return len(n.sessions) == 0 && now.Before(n.awaitedUntil)
}

// Local maps each named node, or every node if all is set, to its newest instance.
// It leaves out a node whose newest instance is not connected to this broker.
func (r *Roster) Local(names map[string]bool, all bool) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	instances := map[string]string{}
	add := func(n *node) {
		if n == nil || len(n.sessions) == 0 {
			return
		}
		newest := n.sessions[len(n.sessions)-1].Instance
		if slices.ContainsFunc(n.sessions, func(s session) bool { return s.via == nil && s.Instance == newest }) {
			instances[n.identity] = newest
		}
	}
	for name := range names {
		add(r.nodes[name])
	}
	if all {
		for _, n := range r.local {
			add(n)
		}
	}
	return instances
}

// Has reports whether the roster lists an identity, connected or not.
func (r *Roster) Has(identity string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nodes[identity] != nil
}

// Counts are the numbers of nodes.
type Counts struct {
	// Known counts all nodes, Online those connected to any broker, and Here those
	// connected to this one.
	Known, Online, Here int
	// Cloned counts the identities that have several live instances.
	Cloned int
}

// Count counts the nodes.
func (r *Roster) Count() Counts {
	r.lockAndExpire()
	defer r.mu.Unlock()
	c := Counts{Known: len(r.nodes)}
	for _, n := range r.nodes {
		if len(n.sessions) > 0 {
			c.Online++
		}
		if slices.ContainsFunc(n.sessions, func(s session) bool { return s.via == nil }) {
			c.Here++
		}
		if len(n.sessions) > 1 && len(n.instances()) > 1 {
			c.Cloned++
		}
	}
	return c
}
