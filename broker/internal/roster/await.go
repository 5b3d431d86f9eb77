package roster

import (
	"context"
	"maps"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/base/retry"
)

// A query waits for what a broker of a cluster has yet to learn, so that it leaves no node out.
const (
	queryPoll    = 10 * time.Millisecond
	maxFetchWait = 2 * time.Second
)

// awaitStart gives a broker that has just joined a cluster time to read the store, and to hear from
// the other brokers, which alone know of their ephemeral nodes.
func (r *Roster) awaitStart(ctx context.Context) {
	for time.Since(r.started) < reconnectGrace {
		if r.isLoaded() && (r.Cluster == nil || r.heardAll.Load()) || !retry.Sleep(ctx, queryPoll) {
			return
		}
	}
}

// awaitFetches waits for the registrations of the connected nodes that a search may select, and that
// are known only by name. It returns the nodes that still lack one, also if their broker was lost.
func (r *Roster) awaitFetches(ctx context.Context, s *search) map[*node]bool {
	ctx, cancel := context.WithTimeout(ctx, maxFetchWait)
	defer cancel()
	unfetched := r.unfetchedAmong(s.Names)
	maps.DeleteFunc(unfetched, func(n *node, _ bool) bool {
		verdict, _ := s.byName.Match(&filter.Node{Identity: n.identity}) // The search reports an error.
		return verdict == filter.No
	})
	for r.dropFetched(unfetched) {
		if !retry.Sleep(ctx, queryPoll) {
			break
		}
	}
	return unfetched
}

func (n *node) isUnfetched(now time.Time) bool {
	return n.reg.Load() == nil && !n.unreadable && (len(n.sessions) > 0 || n.isAwaited(now))
}

// unfetchedAmong looks at the nodes with some names, or at all if there are none.
func (r *Roster) unfetchedAmong(names []string) map[*node]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var nodes []*node
	if len(names) == 0 {
		nodes = r.all()
	}
	for _, name := range names {
		if n := r.nodes[name]; n != nil {
			nodes = append(nodes, n)
		}
	}
	unfetched, now := map[*node]bool{}, time.Now()
	for _, n := range nodes {
		if n.isUnfetched(now) {
			unfetched[n] = true
		}
	}
	return unfetched
}

// dropFetched updates a set of unfetched nodes, and reports whether one of them can still be fetched.
func (r *Roster) dropFetched(unfetched map[*node]bool) (pending bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for n := range unfetched {
		if r.nodes[n.identity] != n || !n.isUnfetched(now) {
			delete(unfetched, n)
		} else if len(n.sessions) > 0 {
			pending = true
		}
	}
	return pending
}
