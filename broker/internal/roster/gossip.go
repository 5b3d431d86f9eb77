package roster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// A Cluster is how a roster reaches those of the other brokers.
type Cluster struct {
	// Conn is to an account that only brokers can use.
	Conn *nats.Conn
	// Server is this broker's id, which is new at each start.
	Server string
	// Linked returns the ids of the brokers to which there is a route now.
	Linked func() []string
	// NamesFile keeps the nodes' names, for a start without a majority.
	NamesFile string
}

// Each broker publishes the changes to its own sessions as numbered bulletins,
// and an empty one as a heartbeat. Whoever misses one asks for all sessions again.
const (
	bulletinSubject = "roster.1.bulletin"
	repeatSubject   = "roster.1.repeat." // Followed by the id of the broker asked.

	heartbeat   = 500 * time.Millisecond
	peerSilence = 4 * time.Second
	maxChanges  = 1000 // In one bulletin, so that it fits in a message.
)

type bulletin struct {
	Server  string   `json:"server"`
	Name    string   `json:"name"`
	Number  uint64   `json:"number"`
	Changes []change `json:"changes,omitempty"`
	// Begin and End enclose a repetition of all sessions.
	Begin bool `json:"begin,omitempty"`
	End   bool `json:"end,omitempty"`
}

type change struct {
	Session session `json:"session"`
	Left    bool    `json:"left,omitempty"`
}

type gossip struct {
	peers  map[string]*peer
	untold []change
	repeat bool
	speak  chan struct{}
	// wanted holds the nodes whose registration is to be fetched from their broker.
	wanted map[*node]struct{}
	fetch  chan struct{}
}

func newGossip() gossip {
	return gossip{
		peers: map[string]*peer{}, repeat: true, speak: make(chan struct{}, 1),
		wanted: map[*node]struct{}{}, fetch: make(chan struct{}, 1),
	}
}

// A peer is another broker.
type peer struct {
	server, name string
	heard, asked time.Time
	number       uint64
	inStep       bool
	repeated     map[uint64]bool // The connections named since Begin; nil otherwise.
}

// Peers returns how many other brokers are being heard from.
func (r *Roster) Peers() int {
	r.lockCurrent()
	defer r.mu.Unlock()
	return len(r.gossip.peers)
}

// First reports whether this is the broker that does what one alone should,
// such as tidying. During a fault two may think so.
func (r *Roster) First() bool {
	r.lockCurrent()
	defer r.mu.Unlock()
	return r.first()
}

func (r *Roster) first() bool {
	for server := range r.gossip.peers {
		if server < r.Cluster.Server {
			return false
		}
	}
	return true
}

func (r *Roster) tell(c change) {
	if r.Cluster != nil {
		r.gossip.untold = append(r.gossip.untold, c)
		signal(r.gossip.speak)
	}
}

// Join starts to listen to the other brokers. It comes before Run.
func (r *Roster) Join() error {
	if err := r.readNames(); err != nil {
		return err
	}
	for subject, handle := range map[string]nats.MsgHandler{
		bulletinSubject:                 r.hear,
		fetchSubject + r.Cluster.Server: r.serveFetch,
		repeatSubject + r.Cluster.Server: func(*nats.Msg) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.gossip.repeat = true
			signal(r.gossip.speak)
		},
	} {
		if _, err := r.Cluster.Conn.Subscribe(subject, handle); err != nil {
			return err
		}
	}
	return nil
}

func (r *Roster) keepTalking(ctx context.Context) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	names := namesWriter{roster: r}
	defer names.write(true)
	for number := uint64(0); ; {
		r.lockCurrent()
		changes, repeat := r.gossip.untold, r.gossip.repeat
		if r.gossip.untold, r.gossip.repeat = nil, false; repeat {
			for connection, n := range r.local {
				if i := slices.IndexFunc(n.sessions, func(s session) bool { return s.via == nil && s.Connection == connection }); i >= 0 {
					changes = append(changes, change{Session: n.sessions[i]})
				}
			}
		}
		r.mu.Unlock()
		for begin := true; begin || len(changes) > 0; begin = false {
			number++
			b := bulletin{Server: r.Cluster.Server, Name: r.Broker, Number: number, Begin: repeat && begin}
			cut := min(len(changes), maxChanges)
			b.Changes, changes = changes[:cut], changes[cut:]
			b.End = repeat && len(changes) == 0
			data, _ := json.Marshal(b)                        // Strings and numbers always encode.
			_ = r.Cluster.Conn.Publish(bulletinSubject, data) // A lost one shows as a gap.
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			names.write(false)
		case <-r.gossip.speak:
		}
	}
}

func (r *Roster) hear(m *nats.Msg) {
	var b bulletin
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
		p.inStep, p.repeated = true, map[uint64]bool{}
	} else if b.Number != p.number+1 || p.heard.IsZero() {
		p.inStep, p.repeated = false, nil
	}
	p.heard, p.number = now, b.Number
	if !p.inStep && now.Sub(p.asked) > heartbeat/2 {
		p.asked = now
		_ = r.Cluster.Conn.Publish(repeatSubject+p.server, nil) // Asked again after the next bulletin.
	}

	for _, c := range b.Changes {
		s := c.Session
		if !c.Left {
			n := r.node(s.Identity)
			s.via = p
			r.attach(n, &s)
			r.want(n)
			if p.repeated != nil {
				p.repeated[s.Connection] = true
			}
		} else if n := r.nodes[s.Identity]; n != nil && r.detach(n, func(o session) bool { return o.via == p && o.Connection == s.Connection }) {
			r.settle(n)
		}
	}
	if b.End && p.repeated != nil {
		for _, n := range r.nodes {
			if r.detach(n, func(s session) bool { return s.via == p && !p.repeated[s.Connection] }) {
				r.settle(n)
			}
		}
		p.repeated = nil
	}
}

// dropLostPeers starts to await the nodes of each broker that is gone.
func (r *Roster) dropLostPeers(now time.Time, linked []string) {
	for server, p := range r.gossip.peers {
		if slices.Contains(linked, server) && now.Sub(p.heard) < peerSilence {
			continue
		}
		delete(r.gossip.peers, server)
		lost := expectation{until: now.Add(awaitFor)}
		for _, n := range r.nodes {
			if r.detach(n, func(s session) bool { return s.via == p }) {
				n.awaited, lost.nodes = lost.until, append(lost.nodes, n)
			}
		}
		r.awaited = append(r.awaited, lost)
		r.Log.Warn().Str("broker", p.name).Int("nodes", len(lost.nodes)).Msg("lost touch with another broker; awaiting its nodes")
	}
}

// wanted returns the digest of the registration that a connected node stands by.
func (n *node) wanted() protocol.Digest { return n.sessions[len(n.sessions)-1].Digest }
