// Package roster tracks each node's registration, and which nodes are connected. It
// answers from memory. Registrations are written to the store in the background,
// and connections are never stored. The brokers of a cluster send both directly to
// each other, so selecting nodes works without a majority.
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
	// Announce receives each event that this broker is responsible for reporting. It
	// must not block or call the roster.
	Announce func(protocol.Event)
	// Cluster is nil for a standalone broker.
	Cluster *Cluster
}

// A Roster is safe for concurrent use.
type Roster struct {
	Options
	records     *store.Bucket[[]byte]
	schemaTexts *store.Bucket[[]byte]
	lastSeen    *store.Bucket[lastSeenTimes]
	started     time.Time
	epochPrefix string        // Distinguishes this roster's epochs from those of other brokers.
	loaded      chan struct{} // Closed once the stored nodes are known.
	heardAll    atomic.Bool   // Whether every other broker has sent a snapshot.
	wake        chan struct{} // Signals that there are unsaved changes.

	mu            sync.Mutex
	nodes         map[string]*node
	sorted        []*node // Nil when out of date; replaced, never changed.
	schemas       map[protocol.Digest]*schema
	profiles      map[protocol.Digest]*profile
	local         map[uint64]*node // By connection.
	changes       uint64
	startGrace    *gracePeriod   // It follows this broker's start.
	gracePeriods  []*gracePeriod // Those that have not ended.
	returned      uint64         // How many nodes have come back within a grace period.
	unsaved       map[string]struct{}
	lastSeenDirty bool // Whether a node has left since the last-seen times were stored.
	gossip        gossip
}

type node struct {
	identity string
	// reg is nil if only the node's name is known, until its registration is read
	// from the store or fetched from its broker.
	reg      atomic.Pointer[registration]
	sessions []session // Oldest first.
	seen     protocol.Millis
	grace    *gracePeriod    // Nil once it has connected.
	stored   protocol.Digest // Of the record in the store; zero if there is none.
	// unreadable is set if the fetched record could not be decoded, so that no query waits for it.
	unreadable bool
}

// New declares the roster's buckets. See Load and Run.
func New(opts Options) *Roster {
	r := &Roster{
		Options:     opts,
		records:     store.Declare[[]byte](opts.Store, store.Spec{Name: "nodes", Format: 1}),
		schemaTexts: store.Declare[[]byte](opts.Store, store.Spec{Name: "schemas", Format: 1}),
		lastSeen:    store.Declare[lastSeenTimes](opts.Store, store.Spec{Name: "sightings", Format: 1}),
		started:     time.Now(), epochPrefix: protocol.NewID()[:12],
		loaded: make(chan struct{}), wake: make(chan struct{}, 1),
		nodes: map[string]*node{}, schemas: map[protocol.Digest]*schema{}, profiles: map[protocol.Digest]*profile{},
		local: map[uint64]*node{}, unsaved: map[string]struct{}{},
		gossip: newGossip(),
	}
	r.startGrace = &gracePeriod{until: r.started.Add(reconnectGrace)}
	r.gracePeriods = []*gracePeriod{r.startGrace}
	return r
}

// Run stores changes, forgets nodes that have long been down, and exchanges
// sessions with the other brokers, until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.saveLoop(ctx) })
	running.Go(func() { r.sweepLoop(ctx) })
	if r.Cluster != nil {
		running.Go(func() { r.watchStore(ctx) })
		running.Go(func() { r.publishLoop(ctx) })
		running.Go(func() { r.fetchLoop(ctx) })
	}
	running.Wait()
}

func (r *Roster) node(identity string) *node {
	n := r.nodes[identity]
	if n == nil {
		n = &node{identity: identity, grace: r.startGrace}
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
		r.sorted = slices.SortedFunc(maps.Values(r.nodes),
			func(a, b *node) int { return cmp.Compare(a.identity, b.identity) })
	}
	return r.sorted
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
