package roster

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// Presence says which of the named nodes are connected, to any broker.
func (r *Roster) Presence(q protocol.PresenceQuery) protocol.Presence {
	now := r.lockAndExpire()
	defer r.mu.Unlock()
	p := protocol.Presence{Epoch: r.epoch(), Instances: map[string][]string{}, Returned: r.returned}
	since := r.changesAt(q.Since)
	for _, name := range q.Names {
		switch n := r.nodes[name]; {
		case n != nil && len(n.sessions) > 0:
			p.Instances[name] = n.instances()
			if q.Since != "" && n.reconnectedAfter(since) {
				p.Reconnected = append(p.Reconnected, name)
			}
		case n != nil && n.isAwaited(now), n == nil && now.Before(r.startGrace.until):
			// Just after a start, an unknown node may be ephemeral or known only to
			// another broker.
			p.Awaited = append(p.Awaited, name)
		}
	}
	return p
}

// reconnectedAfter reports whether the way to a node is newer than a count of changes.
func (n *node) reconnectedAfter(changes uint64) bool {
	return slices.ContainsFunc(n.sessions, func(s session) bool {
		return s.attached > changes || s.via != nil && s.via.rerouted > changes
	})
}

// lockAndExpire locks r.mu, drops lost brokers, ends expired grace periods and
// returns the current time. The caller must unlock r.mu.
func (r *Roster) lockAndExpire() time.Time {
	var routes map[string]uint64
	if r.Cluster != nil {
		routes = r.Cluster.Routes()
	}
	r.mu.Lock()
	now := time.Now()
	r.dropLostPeers(now, routes)
	r.expire(now)
	return now
}

// epoch returns a value that changes whenever the set of connected or awaited nodes
// does.
func (r *Roster) epoch() string { return r.epochPrefix + "-" + strconv.FormatUint(r.changes, 36) }

// changesAt returns the count of changes at an epoch, or 0 if it is not this roster's.
func (r *Roster) changesAt(epoch string) uint64 {
	count, ours := strings.CutPrefix(epoch, r.epochPrefix+"-")
	changes, err := strconv.ParseUint(count, 36, 64)
	if !ours || err != nil {
		return 0
	}
	return changes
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
