package roster

import (
	"slices"
	"strconv"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// awaitFor is how long nodes that lost their broker are expected back.
const awaitFor = 10 * time.Second

type expectation struct {
	until time.Time
	nodes []*node
}

// Presence says which of the named nodes are connected, to any broker.
func (r *Roster) Presence(names []string) protocol.Presence {
	now := r.lockCurrent()
	defer r.mu.Unlock()
	p := protocol.Presence{Epoch: r.epoch(), Instances: map[string][]string{}}
	for _, name := range names {
		switch n := r.nodes[name]; {
		case n != nil && len(n.sessions) > 0:
			p.Instances[name] = n.instances()
		case n != nil && n.isAwaited(now), n == nil && now.Before(r.started.Add(awaitFor)):
			// The second may be ephemeral, or known to another broker.
			p.Awaited = append(p.Awaited, name)
		}
	}
	return p
}

// lockCurrent takes the lock, having applied what time and lost brokers changed.
func (r *Roster) lockCurrent() time.Time {
	var linked []string
	if r.Cluster != nil {
		linked = r.Cluster.Linked()
	}
	r.mu.Lock()
	now := time.Now()
	r.dropLostPeers(now, linked)
	r.expire(now)
	return now
}

// expire ends the wait for nodes that have not come back in time.
func (r *Roster) expire(now time.Time) {
	for len(r.awaited) > 0 && !now.Before(r.awaited[0].until) {
		for _, n := range r.awaited[0].nodes {
			if r.nodes[n.identity] == n && len(n.sessions) == 0 && n.awaited.Equal(r.awaited[0].until) {
				if r.first() {
					r.announce("left", n)
				}
				r.settle(n)
			}
		}
		r.awaited = r.awaited[1:]
		r.changes++
	}
}

func (r *Roster) epoch() string { return r.start + "-" + strconv.FormatUint(r.changes, 36) }

func (n *node) isAwaited(now time.Time) bool { return len(n.sessions) == 0 && now.Before(n.awaited) }

// Local maps the named nodes, or all, to their newest instances, leaving out
// those where that is not connected to this broker.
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
	// Known includes Online, which includes those connected Here.
	Known, Online, Here int
	// Cloned counts the identities that have several live instances.
	Cloned int
}

// Count counts the nodes.
func (r *Roster) Count() Counts {
	r.lockCurrent()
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
