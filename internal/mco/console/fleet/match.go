package fleet

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
)

// A Match is the answer to a query. It is shared, and must not be changed.
type Match struct {
	// Nodes holds the nodes that match, up or down, sorted.
	Nodes []string
	// Unsure counts the nodes that would have to evaluate the query, and have not.
	Unsure int
	// Hints say why nothing matched, or what looks misspelt.
	Hints []string
	// Instead is a query that the user may have meant, if nothing matched.
	Instead string
	// AskedAt is when nodes were asked to evaluate the query, or zero if the roster answered.
	AskedAt time.Time
}

// Match returns the nodes that a query selects. If it has data functions, or there is no roster,
// the nodes of the main collective are asked, once.
func (v *View) Match(ctx context.Context, q Query) (Match, error) {
	if q.Spec.IsZero() || !q.CallsFunctions && v.client.KeepsJobs() {
		return v.Preview(ctx, q)
	}
	e, err := v.matches.load(q.Text, v.stamp(true), func() (Match, error) {
		found, err := v.client.Find(shared(ctx), client.Selection{Filter: q.Spec})
		m := Match{Nodes: found.Nodes, Unsure: len(found.Unsure) + len(found.Down)}
		if found.Explanation != "" {
			m.Hints = []string{found.Explanation}
		}
		return m, err
	})
	e.value.AskedAt = e.at
	return e.value, err
}

// Preview is [View.Match] for a query that is still being typed. It sends the query to no node, and
// counts as unsure those that would have to be asked.
func (v *View) Preview(ctx context.Context, q Query) (Match, error) {
	r, err := v.currentRoster(ctx)
	switch {
	case err != nil:
		return Match{}, err
	case q.Spec.IsZero():
		return Match{Nodes: r.names()}, nil
	case r.source == Broadcast:
		return Match{Unsure: len(r.nodes)}, nil
	}
	matched, err := v.client.Match(ctx, q.Spec)
	if err != nil {
		return Match{}, err
	}
	m := Match{Nodes: matched.Nodes, Unsure: len(matched.Undecided), Hints: matched.Typos}
	if len(m.Nodes)+m.Unsure > 0 {
		return m, nil
	}
	if matched.Explanation != "" {
		m.Hints = []string{matched.Explanation}
		if len(q.Spec.Select) > 0 && !strings.HasPrefix(q.Text, "-") {
			m.Hints[0] = strings.TrimPrefix(matched.Explanation, "-S ")
		}
	}
	// A bare word is a class, but people also type a part of a node's name.
	if slices.ContainsFunc(r.nodes, func(n client.Node) bool { return strings.Contains(n.Identity, q.Text) }) {
		m.Instead = "-I /" + regexp.QuoteMeta(q.Text) + "/"
	}
	return m, nil
}
