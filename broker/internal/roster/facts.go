package roster

import (
	"context"
	"fmt"

	"example.org/muster/facts"
	"example.org/muster/internal/wire/protocol"
)

// Facts returns a page of nodes' last known facts. The caller decides who may see them.
func (r *Roster) Facts(ctx context.Context, q *protocol.FactsQuery) (page protocol.FactsPage, err error) {
	if len(q.Paths) > protocol.MaxFactPaths {
		return page, fmt.Errorf("at most %d facts can be named", protocol.MaxFactPaths)
	}
	r.awaitStart(ctx)
	r.mu.Lock()
	all := r.all()
	r.mu.Unlock()

	size := 0
	for _, name := range q.Names[:min(len(q.Names), protocol.MaxFactsNames)] {
		if err := ctx.Err(); err != nil {
			return page, err
		}
		entry := factsOf(findNode(all, name), q)
		page.Nodes = append(page.Nodes, entry)
		size += len(entry.Facts)
		for _, class := range entry.Classes {
			size += len(class) + len(`"",`)
		}
		if size >= protocol.FactsPageSize {
			break
		}
	}
	return page, nil
}

// factsOf returns the entry for a node, which is nil if the roster lacks it.
func factsOf(n *node, q *protocol.FactsQuery) (entry protocol.NodeFacts) {
	var reg *registration
	if n != nil {
		reg = n.reg.Load()
	}
	if reg == nil {
		return protocol.NodeFacts{Problem: "the roster has no facts of this node"}
	}
	chosen := reg.subject.Facts
	if !q.All {
		if exceeds(chosen, q.Paths, protocol.MaxHello) {
			return protocol.NodeFacts{Problem: "the chosen facts are too large"}
		}
		chosen = chosen.Pick(q.Paths)
	}
	entry.Facts, _ = chosen.MarshalJSON() // A Set always encodes.
	if q.Classes {
		entry.Classes = reg.subject.Classes
	}
	return entry
}

// exceeds reports whether the values at some paths have more than limit bytes together. Paths
// may overlap, so they can come to many times the size of the set.
func exceeds(set facts.Set, paths []string, limit int) bool {
	for _, path := range paths {
		value, _ := set.Lookup(path)
		limit -= len(value.String())
		if limit < 0 {
			return true
		}
	}
	return false
}
