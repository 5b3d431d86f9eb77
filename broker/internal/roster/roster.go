// Package roster is what a broker knows about nodes: what each has declared,
// and which are connected. It answers from memory. Declarations are written to
// the store in the background; connections never are, and the brokers of a
// cluster tell each other of both directly, so that neither needs a majority.
package roster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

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

func (r *Roster) announce(what string, n *node) {
	r.Announce(protocol.Event{Time: protocol.At(time.Now()), Type: what, Identity: n.identity})
}

// all returns the nodes by identity, in a slice that may be read without the lock.
func (r *Roster) all() []*node {
	if r.sorted == nil {
		r.sorted = slices.SortedFunc(maps.Values(r.nodes), func(a, b *node) int { return cmp.Compare(a.identity, b.identity) })
	}
	return r.sorted
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
