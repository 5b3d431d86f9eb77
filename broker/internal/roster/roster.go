// Package roster is what a broker knows about nodes: what each has declared,
// and which are connected. It answers from memory. Declarations are written to
// the store in the background; connections never are, and the brokers of a
// cluster tell each other of both directly, so that neither needs a majority.
package roster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// awaitFor is how long nodes that lost their broker are expected back.
const awaitFor = 10 * time.Second

// Options configure a Roster.
type Options struct {
	Store *store.Store
	Log   zerolog.Logger
	// Broker is this broker's name in listings.
	Broker string
	// ForgetAfter, unless zero, is how long a down node stays.
	ForgetAfter time.Duration
	// Announce is told of each event that this broker is the one to report. It
	// must not block, nor call the roster.
	Announce func(protocol.Event)
	// Cluster is nil for a broker alone.
	Cluster *Cluster
}

// A Roster is safe for concurrent use.
type Roster struct {
	Options
	records  *store.Bucket[[]byte]
	texts    *store.Bucket[[]byte]
	lastSeen *store.Bucket[sightings]
	started  time.Time
	start    string        // Tells this roster's epochs from others'.
	loaded   chan struct{} // Closed once the stored nodes are known.
	wake     chan struct{} // There is something to store.

	mu       sync.Mutex
	nodes    map[string]*node
	sorted   []*node // Nil when out of date; replaced, never changed.
	schemas  map[protocol.Digest]*schema
	profiles map[protocol.Digest]*profile
	local    map[uint64]*node // By connection.
	changes  uint64
	awaited  []expectation // In the order of their ends.
	unsaved  map[string]struct{}
	left     bool // Some node has left since the sightings were stored.
	gossip   gossip
}

type node struct {
	identity string
	// reg is nil only for a node known by name alone, while the store or the
	// broker that it is connected to has yet to give more.
	reg      atomic.Pointer[registration]
	sessions []session // Oldest first.
	seen     protocol.Millis
	awaited  time.Time       // Until when, if it has no session.
	stored   protocol.Digest // Of the record in the store; zero if there is none.
}

// A session is a connection on which a node has said hello.
type session struct {
	Identity   string          `json:"identity"`
	Instance   string          `json:"instance"`
	Connection uint64          `json:"connection"`
	Address    string          `json:"address"`
	Since      protocol.Millis `json:"since"`
	Digest     protocol.Digest `json:"digest"`

	via *peer // Nil on this broker.
}

type expectation struct {
	until time.Time
	nodes []*node
}

// New declares the roster's buckets. See Load and Run.
func New(opts Options) *Roster {
	r := &Roster{
		Options:  opts,
		records:  store.Declare[[]byte](opts.Store, store.Spec{Name: "nodes", Format: 1}),
		texts:    store.Declare[[]byte](opts.Store, store.Spec{Name: "schemas", Format: 1}),
		lastSeen: store.Declare[sightings](opts.Store, store.Spec{Name: "sightings", Format: 1}),
		started:  time.Now(), start: protocol.NewID()[:12],
		loaded: make(chan struct{}), wake: make(chan struct{}, 1),
		nodes: map[string]*node{}, schemas: map[protocol.Digest]*schema{}, profiles: map[protocol.Digest]*profile{},
		local: map[uint64]*node{}, unsaved: map[string]struct{}{},
		gossip: newGossip(),
	}
	r.awaited = []expectation{{until: r.started.Add(awaitFor)}}
	return r
}

// Run stores changes, forgets nodes that have long been down, and keeps in step
// with the cluster, until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.keepSaving(ctx) })
	running.Go(func() { r.keepSweeping(ctx) })
	if r.Cluster != nil {
		running.Go(func() { r.follow(ctx) })
		running.Go(func() { r.keepTalking(ctx) })
		running.Go(func() { r.keepFetching(ctx) })
	}
	running.Wait()
}

// A Connection is one that the broker admitted as a node's.
type Connection struct {
	protocol.Target
	ID      uint64
	Address string
	// Open reports whether it is still open. It turns false before Leave is called.
	Open func() bool
}

// Hello registers a node. An error that wraps ErrMalformed is the node's fault.
func (r *Roster) Hello(c Connection, h *protocol.Hello) (protocol.Welcome, error) {
	var (
		reg   *registration
		given map[protocol.Digest][]byte
	)
	if len(h.Registration) > 0 {
		rec, schemas, err := parseHello(h)
		if err != nil {
			return protocol.Welcome{}, err
		}
		reg, given = newRegistration(c.Identity, rec), schemas
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	var known *registration
	if n := r.nodes[c.Identity]; n != nil {
		known = n.reg.Load()
	}
	if reg == nil {
		if reg = known; reg == nil || reg.Digest != h.Digest {
			return protocol.Welcome{NeedRegistration: true}, nil
		}
	}
	if missing := r.missing(&reg.Registration, given); missing != nil {
		// Nothing is kept of a hello that is incomplete.
		return protocol.Welcome{NeedRegistration: true, NeedSchemas: missing}, nil
	}
	if size := r.schemaSize(&reg.Registration, given); size > maxSchemas {
		return protocol.Welcome{}, fmt.Errorf("%w: its schemas have %d bytes together, and the limit is %d", ErrMalformed, size, maxSchemas)
	}
	if !c.Open() {
		return protocol.Welcome{}, nil
	}

	n := r.node(c.Identity)
	r.register(n, reg, given)
	if n.stored != reg.Digest {
		r.markUnsaved(n)
	}
	s := session{Identity: c.Identity, Instance: c.Instance, Connection: c.ID, Address: c.Address, Since: protocol.At(time.Now()), Digest: reg.Digest}
	r.local[c.ID] = n
	if r.attach(n, &s) {
		r.announce("joined", n)
	}
	if instances := n.instances(); len(instances) > 1 {
		r.Log.Warn().Str("identity", n.identity).Strs("addresses", n.addresses()).Msg("several live nodes have one identity")
	}
	r.tell(change{Session: s})
	return protocol.Welcome{}, nil
}

// Leave notes that a connection has closed.
func (r *Roster) Leave(connection uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.local[connection]
	if n == nil {
		return
	}
	delete(r.local, connection)
	r.tell(change{Session: session{Identity: n.identity, Connection: connection}, Left: true})
	if r.detach(n, func(s session) bool { return s.via == nil && s.Connection == connection }) {
		r.announce("left", n)
		r.settle(n)
	}
}

func (r *Roster) node(identity string) *node {
	n := r.nodes[identity]
	if n == nil {
		n = &node{identity: identity, awaited: r.started.Add(awaitFor)}
		r.nodes[identity], r.sorted = n, nil
	}
	return n
}

func (r *Roster) remove(n *node) {
	r.register(n, nil, nil)
	delete(r.nodes, n.identity)
	r.sorted = nil
}

// attach adds or renews a session, and reports whether the node was down.
func (r *Roster) attach(n *node, s *session) (joined bool) {
	if i := slices.IndexFunc(n.sessions, func(o session) bool { return o.via == s.via && o.Connection == s.Connection }); i >= 0 {
		s.Since = n.sessions[i].Since
		n.sessions[i] = *s
		return false
	}
	joined = len(n.sessions) == 0
	// An instance keeps one connection, so an earlier one here is dead.
	n.sessions = slices.DeleteFunc(n.sessions, func(o session) bool { return o.via == s.via && o.Instance == s.Instance })
	n.sessions = append(n.sessions, *s)
	slices.SortStableFunc(n.sessions, func(a, b session) int { return cmp.Compare(a.Since, b.Since) })
	n.awaited = time.Time{}
	r.changes++
	return joined
}

// detach removes sessions, and reports whether that made the node down.
func (r *Roster) detach(n *node, gone func(session) bool) (left bool) {
	before := len(n.sessions)
	if n.sessions = slices.DeleteFunc(n.sessions, gone); len(n.sessions) == before {
		return false
	}
	r.changes++
	n.seen, r.left = protocol.At(time.Now()), true
	return len(n.sessions) == 0
}

// settle drops a down node that is not to be listed as down.
func (r *Roster) settle(n *node) {
	if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral || reg == nil && r.isLoaded() {
		r.remove(n)
	}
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

func (r *Roster) announce(what string, n *node) {
	r.Announce(protocol.Event{Time: protocol.At(time.Now()), Type: what, Identity: n.identity})
}

func (r *Roster) epoch() string { return r.start + "-" + strconv.FormatUint(r.changes, 36) }

// Loaded is closed once the roster has read the stored nodes.
func (r *Roster) Loaded() <-chan struct{} { return r.loaded }

func (r *Roster) isLoaded() bool {
	select {
	case <-r.loaded:
		return true
	default:
		return false
	}
}

// instances lists the distinct live instances, oldest first.
func (n *node) instances() (list []string) {
	for _, s := range n.sessions {
		if !slices.Contains(list, s.Instance) {
			list = append(list, s.Instance)
		}
	}
	return list
}

func (n *node) addresses() (list []string) {
	for _, s := range n.sessions {
		list = append(list, s.Address)
	}
	return list
}

func (n *node) isAwaited(now time.Time) bool { return len(n.sessions) == 0 && now.Before(n.awaited) }

// all returns the nodes by identity, in a slice that may be read without the lock.
func (r *Roster) all() []*node {
	if r.sorted == nil {
		r.sorted = slices.SortedFunc(maps.Values(r.nodes), func(a, b *node) int { return cmp.Compare(a.identity, b.identity) })
	}
	return r.sorted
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

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
