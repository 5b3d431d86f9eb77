package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/facts"
)

const (
	// MaxFacts is the most facts that one snapshot holds.
	MaxFacts = 12
	// maxValueSize is the size in bytes at which a cached value is cut.
	maxValueSize = 200
	cutMark      = "…"
)

// A Snapshot is the fleet at one moment. It is shared, and must not be changed.
type Snapshot struct {
	// Nodes is sorted by identity. With the source Broadcast, only Identity and Connected are set.
	Nodes    []client.Node
	Up, Down int
	Source   Source
	// AskedAt is when nodes were asked for the oldest part of the snapshot, or zero if they were not.
	AskedAt time.Time

	columns map[string]*column
}

// A column has one fact of every node.
type column struct {
	// values has an entry for each node that gave its facts, which is null if it lacks this one.
	values   map[string]facts.Value
	problems map[string]string
	// cutShort has the nodes whose value is a long list or map, of which values has the start as text.
	cutShort map[string]bool
}

// Snapshot returns every node's state, and the facts at up to MaxFacts dotted paths.
func (v *View) Snapshot(ctx context.Context, paths ...string) (*Snapshot, error) {
	if len(paths) > MaxFacts {
		return nil, fmt.Errorf("at most %d facts can be shown together", MaxFacts)
	}
	if err := client.CheckFactPaths(paths); err != nil {
		return nil, err
	}
	r, err := v.currentRoster(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Nodes: r.nodes, Source: r.source, columns: map[string]*column{}}
	s.note(r.stamp)
	for _, n := range r.nodes {
		if n.Connected {
			s.Up++
		}
	}
	s.Down = len(r.nodes) - s.Up
	return s, v.addColumns(ctx, r, s, paths)
}

func (s *Snapshot) note(loaded stamp) {
	if loaded.asked && (s.AskedAt.IsZero() || loaded.at.Before(s.AskedAt)) {
		s.AskedAt = loaded.at
	}
}

// addColumns gives a snapshot its facts, and loads in one request those that are not cached.
func (v *View) addColumns(ctx context.Context, r *roster, s *Snapshot, paths []string) error {
	now := v.stamp(r.source != Roster)
	takeCached := func(path string) bool {
		e, found := v.columns.get(path, now)
		if found {
			s.columns[path] = e.value
			s.note(e.stamp)
		}
		return found
	}
	missing := slices.DeleteFunc(slices.Clone(paths), takeCached)
	if len(missing) == 0 || len(r.nodes) == 0 {
		return nil
	}
	v.columns.loading.Lock()
	defer v.columns.loading.Unlock()
	missing = slices.DeleteFunc(missing, takeCached)
	if len(missing) == 0 {
		return nil
	}
	query := client.InventoryQuery{Facts: missing, Timeout: askTimeout}
	if r.source == Broadcast {
		query.Nodes = r.names()
	}
	nodes, err := v.client.Inventory(shared(ctx), query)
	if err != nil {
		return err
	}
	for _, path := range missing {
		s.columns[path] = newColumn(nodes, path)
		v.columns.put(entry[*column]{now, path, s.columns[path]})
	}
	s.note(now)
	return nil
}

func newColumn(nodes []client.InventoryNode, path string) *column {
	c := &column{
		values: make(map[string]facts.Value, len(nodes)), problems: map[string]string{}, cutShort: map[string]bool{},
	}
	for _, n := range nodes {
		if n.Problem != "" {
			c.problems[n.Identity] = cut(n.Problem)
			continue
		}
		value, _ := n.Facts.Lookup(path)
		kept := detach(value)
		c.values[n.Identity] = kept
		if hasItems(value) && !hasItems(kept) {
			c.cutShort[n.Identity] = true
		}
	}
	return c
}

func hasItems(value facts.Value) bool { return value.Kind() == facts.List || value.Kind() == facts.Map }

// detach copies a value, which otherwise keeps all of its node's facts in memory. A long value
// becomes text that is cut short.
func detach(value facts.Value) facts.Value {
	text := value.String()
	if value.Kind() == facts.Text || len(text) > maxValueSize {
		return facts.NewText(cut(text))
	}
	var copied facts.Value
	if err := copied.UnmarshalJSON([]byte(text)); err != nil && text != "" {
		return facts.NewText(cut(text))
	}
	return copied
}

func cut(text string) string {
	if len(text) <= maxValueSize {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:maxValueSize], "") + cutMark
}

// Fact returns a node's value of one of the snapshot's facts, which is null if it has none. A long
// value is cut short. If the value is unknown, problem says why.
func (s *Snapshot) Fact(identity, path string) (value facts.Value, problem string) {
	c := s.columns[path]
	if c == nil {
		return value, "this fact was not read"
	}
	value, known := c.values[identity]
	if known {
		return value, ""
	}
	return value, cmp.Or(c.problems[identity], "it joined after the facts were read")
}

// SameValueQuery is [SameValueQuery] for a node's value of one of the snapshot's facts.
func (s *Snapshot) SameValueQuery(identity, path string) string {
	value, problem := s.Fact(identity, path)
	if problem != "" || s.columns[path].cutShort[identity] {
		return ""
	}
	return SameValueQuery(path, value)
}

// Counts says how many nodes have each value of a fact.
type Counts struct {
	// Values has the most common first. A node counts once for each item of a list, and each key of a map.
	Values []ValueCount
	// Missing counts the nodes that lack the fact, and Unknown those whose value cannot be counted.
	Missing, Unknown int
	// Problem says why that of the first such node cannot.
	Problem string
}

// A ValueCount is the number of nodes that have a value.
type ValueCount struct {
	Value string
	Nodes int
}

// Count tallies one of the snapshot's facts. [FactQuery] gives the filter for a value's nodes.
func (s *Snapshot) Count(path string) Counts {
	var counts Counts
	tally := map[string]int{}
	for _, n := range s.Nodes {
		value, problem := s.Fact(n.Identity, path)
		if problem == "" && s.columns[path].cutShort[n.Identity] {
			problem = fmt.Sprintf("a list or map of more than %d bytes is not counted", maxValueSize)
		}
		switch {
		case problem != "":
			counts.Unknown++
			counts.Problem = cmp.Or(counts.Problem, problem)
		case value.Kind() == facts.Null:
			counts.Missing++
		default:
			for _, text := range testedTexts(value) {
				tally[text]++
			}
		}
	}
	for text, n := range tally {
		counts.Values = append(counts.Values, ValueCount{text, n})
	}
	slices.SortFunc(counts.Values, func(a, b ValueCount) int {
		return cmp.Or(b.Nodes-a.Nodes, strings.Compare(a.Value, b.Value))
	})
	return counts
}

// testedTexts returns the distinct texts with which a filter compares a value.
func testedTexts(value facts.Value) (texts []string) {
	if !hasItems(value) {
		return []string{value.String()}
	}
	for key, item := range value.All() {
		if value.Kind() == facts.List {
			key = item.String()
		}
		texts = append(texts, key)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// A Detail is all that is known of one node.
type Detail struct {
	client.InventoryNode
	Source Source
	// AskedAt is when the node was asked for its facts, or zero if the roster gave them.
	AskedAt time.Time
}

// Node returns a node's state with all its facts and classes. The error wraps
// [client.ErrNoTargets] if there is no such node.
func (v *View) Node(ctx context.Context, identity string) (Detail, error) {
	r, err := v.currentRoster(ctx)
	if err != nil {
		return Detail{}, err
	}
	listed, found := r.find(identity)
	if !found {
		return Detail{Source: r.source}, fmt.Errorf("%w: %.80q", client.ErrNoTargets, identity)
	}
	// A down node cannot be asked, so its entry is replaced when it returns.
	now := v.stamp(r.source != Roster && listed.Connected)
	e, err := v.details.load(identity, now, func() (client.InventoryNode, error) {
		return v.client.NodeInventory(shared(ctx), identity)
	})
	d := Detail{InventoryNode: e.value, Source: r.source}
	if r.source != Broadcast {
		d.Node = listed
	}
	if e.asked {
		d.AskedAt = e.at
	}
	return d, err
}

// AnyHas reports whether some node has one of the snapshot's facts.
func (s *Snapshot) AnyHas(path string) bool {
	return s.columns[path] != nil && s.columns[path].hasValue()
}
