package roster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// A Cluster is what a roster needs to communicate with the other brokers.
type Cluster struct {
	// Conn is a connection to the account that only brokers can use.
	Conn *nats.Conn
	// Server is this broker's id, which is new at each start.
	Server string
	// Members is the number of brokers, this one included.
	Members int
	// Routes maps the id of each broker that this one has a route to, to a number that
	// changes when one of those routes is replaced.
	Routes func() map[string]uint64
	// NamesFile keeps the nodes' names, for a start without a majority.
	NamesFile string
}

// Each broker publishes the changes to its own sessions as numbered updates, and an
// empty update as a heartbeat. A broker that misses an update asks for a snapshot
// of all sessions. Brokers of different releases use these subjects with each
// other, so they must not change.
const (
	updateSubject   = "roster.1.bulletin"
	snapshotSubject = "roster.1.repeat." // Followed by the id of the broker asked.

	heartbeatInterval = 500 * time.Millisecond
	peerTimeout       = 4 * time.Second
	maxChanges        = 1000 // The most changes in one update, so that it fits in a message.
)

// A sessionUpdate is a message with changes to one broker's sessions.
type sessionUpdate struct {
	Server  string   `json:"server"`
	Name    string   `json:"name"`
	Number  uint64   `json:"number"`
	Changes []change `json:"changes,omitempty"`
	// Begin and End mark the first and the last update of a snapshot.
	Begin bool `json:"begin,omitempty"`
	End   bool `json:"end,omitempty"`
}

type change struct {
	Session session `json:"session"`
	Left    bool    `json:"left,omitempty"`
}

// gossip is the state of the exchange of sessions between brokers. Roster.mu
// protects it.
type gossip struct {
	peers        map[string]*peer
	unsent       []change
	sendSnapshot bool
	sendSignal   chan struct{}
	// toFetch holds the nodes whose registration must be fetched from their broker.
	toFetch map[*node]struct{}
	fetch   chan struct{}
}

func newGossip() gossip {
	return gossip{
		peers: map[string]*peer{}, sendSnapshot: true, sendSignal: make(chan struct{}, 1),
		toFetch: map[*node]struct{}{}, fetch: make(chan struct{}, 1),
	}
}

// A peer is another broker.
type peer struct {
	server, name                  string
	lastUpdate, snapshotRequested time.Time
	number                        uint64
	inSync                        bool
	inSnapshot                    map[uint64]bool // The connections in the snapshot so far; nil outside one.
	// route is as in Cluster.Routes, and rerouted is the roster's count of changes when it
	// last changed.
	route, rerouted uint64
	// routeSettles is when a new route is counted as a change for the second time, or zero.
	routeSettles time.Time
}

// Peers returns the number of other brokers whose heartbeats are arriving.
func (r *Roster) Peers() int { return len(r.PeerServers()) }

// PeerServers returns the server ids of the brokers that Peers counts.
func (r *Roster) PeerServers() []string {
	r.lockAndExpire()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.gossip.peers))
}

// IsCoordinator reports whether this broker should do the tasks that only one
// broker needs to do, such as cleanup. It is the broker with the lowest id. During
// a network fault, two brokers may both report true.
func (r *Roster) IsCoordinator() bool {
	r.lockAndExpire()
	defer r.mu.Unlock()
	return r.isCoordinator()
}

func (r *Roster) isCoordinator() bool {
	for server := range r.gossip.peers {
		if server < r.Cluster.Server {
			return false
		}
	}
	return true
}

func (r *Roster) queueChange(c change) {
	if r.Cluster != nil {
		r.gossip.unsent = append(r.gossip.unsent, c)
		signal(r.gossip.sendSignal)
	}
}

// Join subscribes to the other brokers' messages. Call it before Run.
func (r *Roster) Join() error {
	if err := r.readNames(); err != nil {
		return err
	}
	for subject, handle := range map[string]nats.MsgHandler{
		updateSubject:                   r.receiveUpdate,
		fetchSubject + r.Cluster.Server: r.serveFetch,
		snapshotSubject + r.Cluster.Server: func(*nats.Msg) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.gossip.sendSnapshot = true
			signal(r.gossip.sendSignal)
		},
	} {
		if _, err := r.Cluster.Conn.Subscribe(subject, handle); err != nil {
			return err
		}
	}
	return nil
}

// publishLoop publishes this broker's session changes and heartbeats, and saves the
// names file.
func (r *Roster) publishLoop(ctx context.Context) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	names := namesWriter{roster: r}
	defer names.write(true)
	for number := uint64(0); ; {
		r.lockAndExpire()
		changes, sendSnapshot := r.gossip.unsent, r.gossip.sendSnapshot
		r.gossip.unsent, r.gossip.sendSnapshot = nil, false
		if sendSnapshot {
			for connection, n := range r.local {
				if i := slices.IndexFunc(n.sessions, onConnection(nil, connection)); i >= 0 {
					changes = append(changes, change{Session: n.sessions[i]})
				}
			}
		}
		r.mu.Unlock()
		for begin := true; begin || len(changes) > 0; begin = false {
			number++
			b := sessionUpdate{Server: r.Cluster.Server, Name: r.Broker, Number: number, Begin: sendSnapshot && begin}
			cut := min(len(changes), maxChanges)
			b.Changes, changes = changes[:cut], changes[cut:]
			b.End = sendSnapshot && len(changes) == 0
			data, _ := json.Marshal(b)                      // Strings and numbers always encode.
			_ = r.Cluster.Conn.Publish(updateSubject, data) // Receivers detect a loss by the numbers.
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			names.write(false)
		case <-r.gossip.sendSignal:
		}
	}
}

// receiveUpdate applies another broker's update, and asks for a snapshot if one was
// missed.
func (r *Roster) receiveUpdate(m *nats.Msg) {
	var b sessionUpdate
	if json.Unmarshal(m.Data, &b) != nil || b.Server == r.Cluster.Server {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	p := r.gossip.peers[b.Server]
	if p == nil {
		p = &peer{server: b.Server, name: b.Name}
		r.gossip.peers[b.Server] = p
		r.Log.Info().Str("broker", b.Name).Msg("in touch with another broker")
	}
	if b.Begin {
		p.inSync, p.inSnapshot = true, map[uint64]bool{}
	} else if b.Number != p.number+1 || p.lastUpdate.IsZero() {
		p.inSync, p.inSnapshot = false, nil
	}
	p.lastUpdate, p.number = now, b.Number
	if !p.inSync && now.Sub(p.snapshotRequested) > heartbeatInterval/2 {
		p.snapshotRequested = now
		// If this is lost, the next update triggers it again.
		_ = r.Cluster.Conn.Publish(snapshotSubject+p.server, nil)
	}

	for _, c := range b.Changes {
		s := c.Session
		if !c.Left {
			n := r.connectedNode(s.Identity)
			s.via = p
			r.attach(n, &s)
			r.scheduleFetch(n)
			if p.inSnapshot != nil {
				p.inSnapshot[s.Connection] = true
			}
		} else if n := r.nodes[s.Identity]; n != nil && r.detach(n, onConnection(p, s.Connection)) {
			r.removeIfUnlisted(n)
		}
	}
	if b.End && p.inSnapshot != nil {
		for _, n := range r.nodes {
			if r.detach(n, func(s session) bool { return s.via == p && !p.inSnapshot[s.Connection] }) {
				r.removeIfUnlisted(n)
			}
		}
		p.inSnapshot = nil
		r.noteSnapshot()
	}
}

// noteSnapshot notes when this broker first knows the sessions of every other one.
func (r *Roster) noteSnapshot() {
	known := 1
	for _, p := range r.gossip.peers {
		if p.inSync && p.inSnapshot == nil {
			known++
		}
	}
	if known >= r.Cluster.Members {
		r.heardAll.Store(true)
	}
}

// dropLostPeers removes the brokers that are unreachable, and starts a grace period
// for their nodes to reconnect. It also notes the routes that were replaced.
func (r *Roster) dropLostPeers(now time.Time, routes map[string]uint64) {
	for server, p := range r.gossip.peers {
		route, routed := routes[server]
		if routed && now.Sub(p.lastUpdate) < peerTimeout {
			r.noteRoute(p, route, now)
			continue
		}
		delete(r.gossip.peers, server)
		lost := &gracePeriod{until: now.Add(reconnectGrace)}
		for _, n := range r.nodes {
			if r.detach(n, func(s session) bool { return s.via == p }) {
				n.grace = lost
				lost.nodes = append(lost.nodes, n)
			}
		}
		r.gracePeriods = append(r.gracePeriods, lost)
		r.Log.Warn().
			Str("broker", p.name).
			Int("nodes", len(lost.nodes)).
			Msg("lost touch with another broker; awaiting its nodes")
	}
}

// routeSettleTime is the time allowed for a new route to exchange its subscriptions.
const routeSettleTime = 3 * time.Second

// noteRoute counts a replaced route as a change, so that clients send their requests again.
// nats-server lists a route before the subscriptions have crossed it, and a request that is
// sent in between is lost too. So the route is counted again once it has settled.
func (r *Roster) noteRoute(p *peer, route uint64, now time.Time) {
	switch {
	case route != p.route:
		p.route, p.routeSettles = route, now.Add(routeSettleTime)
	case !p.routeSettles.IsZero() && now.After(p.routeSettles):
		p.routeSettles = time.Time{}
	default:
		return
	}
	r.changes++
	p.rerouted = r.changes
}

// declaredDigest returns the digest of the registration that a connected node
// declared last.
func (n *node) declaredDigest() protocol.Digest { return n.sessions[len(n.sessions)-1].Digest }
