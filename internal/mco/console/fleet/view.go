// Package fleet is what the console knows of the nodes. A [View] caches their states and chosen
// facts for all pages, [ParseQuery] reads the text of a filter box, and [Selections] holds the
// nodes that were ticked.
//
// The roster is read again whenever it may have changed. A node is asked for something only once,
// until [View.AskAgain], so a page that is left open never polls the fleet.
package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.org/muster/client"
)

const (
	// maxAge is how long the roster's answers are reused. The broker announces no change of facts.
	maxAge = 30 * time.Second
	// askTimeout limits the wait for a node that is asked for facts.
	askTimeout = 5 * time.Second
)

// A Source says where the view's knowledge comes from.
type Source int

// The sources.
const (
	// Roster means that the broker gives states and facts, as it does to administrators and auditors.
	Roster Source = iota
	// Asked means that the broker gives states, and connected nodes give facts under their policies.
	Asked
	// Broadcast means that the server has no roster, so only nodes that answer are known.
	Broadcast
)

// A View is a bounded cache of the fleet. It is safe for concurrent use, and callers who need the
// same thing at the same time share one request.
type View struct {
	client *client.Client
	// changes counts the calls of Invalidate, and rounds those of AskAgain.
	changes, rounds atomic.Uint64

	rosterMu sync.Mutex
	roster   *roster

	columns    cache[*column]
	matches    cache[Match]
	details    cache[client.InventoryNode]
	vocabulary cache[[]string]
}

// NewView returns an empty view, which loads what it is asked for.
func NewView(c *client.Client) *View {
	v := &View{client: c}
	v.columns.limit, v.matches.limit, v.details.limit, v.vocabulary.limit = 3*MaxFacts, 32, 32, 2
	return v
}

// Invalidate notes that a node has joined, left or been forgotten, or that events were missed. Call
// it before telling pages of the change.
func (v *View) Invalidate() { v.changes.Add(1) }

// AskAgain drops everything, including what nodes answered. Call it only when the user asks.
func (v *View) AskAgain() { v.rounds.Add(1) }

// shared returns the context of a load whose result is cached. It outlives the page that started it,
// because otherwise a page that keeps giving up would keep asking nodes. The client's timeouts end it.
func shared(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

// A stamp says when something was loaded.
type stamp struct {
	at              time.Time
	changes, rounds uint64
	// asked is true if nodes were asked for it.
	asked bool
}

// stamp must be called before loading, so that a change during the load outdates the result.
func (v *View) stamp(asked bool) stamp {
	return stamp{time.Now(), v.changes.Load(), v.rounds.Load(), asked}
}

// holds reports whether what was loaded at s may be used at now.
func (s stamp) holds(now stamp) bool {
	return s.rounds >= now.rounds && (s.asked || s.changes >= now.changes && now.at.Sub(s.at) < maxAge)
}

// A roster is an immutable list of the nodes, sorted by identity.
type roster struct {
	stamp
	source Source
	nodes  []client.Node
}

func (r *roster) find(identity string) (client.Node, bool) {
	i, found := slices.BinarySearchFunc(r.nodes, identity, func(n client.Node, name string) int {
		return strings.Compare(n.Identity, name)
	})
	if !found {
		return client.Node{}, false
	}
	return r.nodes[i], true
}

func (r *roster) names() []string {
	names := make([]string, len(r.nodes))
	for i, n := range r.nodes {
		names[i] = n.Identity
	}
	return names
}

func (v *View) currentRoster(ctx context.Context) (*roster, error) {
	now := v.stamp(false)
	v.rosterMu.Lock()
	defer v.rosterMu.Unlock()
	if v.roster != nil && v.roster.holds(now) {
		return v.roster, nil
	}
	load := v.readRoster
	if !v.client.KeepsJobs() {
		load = v.discover
	}
	r, err := load(shared(ctx))
	if err != nil {
		return nil, err
	}
	v.roster = r
	return r, nil
}

func (v *View) readRoster(ctx context.Context) (*roster, error) {
	r := &roster{stamp: v.stamp(false), source: Asked}
	role, err := v.client.Role(ctx)
	if err != nil && !errors.Is(err, client.ErrNoRoles) {
		return nil, err
	}
	if role.MayReadAll() {
		r.source = Roster
	}
	r.nodes, err = v.client.Nodes(ctx, client.Selection{})
	return r, err
}

func (v *View) discover(ctx context.Context) (*roster, error) {
	r := &roster{stamp: v.stamp(true), source: Broadcast}
	found, err := v.client.Find(ctx, client.Selection{})
	for _, name := range found.Nodes {
		r.nodes = append(r.nodes, client.Node{Identity: name, Connected: true})
	}
	return r, err
}
