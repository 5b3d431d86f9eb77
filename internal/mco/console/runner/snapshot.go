package runner

import (
	"cmp"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

// States returns every state that a target can have, the most serious first.
func States() []client.Outcome { return calltext.WorstFirst(client.Running, Pending) }

// A Snapshot is a job's state at one moment. Reading it does not hold the job up.
type Snapshot struct {
	// Status has the Counts of every state, running and pending included.
	Status
	Aggregates string

	names   []string
	targets []target
	groups  []*group
	live    []chunk
	texts   *spool
}

// Snapshot returns the job's state.
func (j *Job) Snapshot() *Snapshot {
	j.mu.Lock()
	s := &Snapshot{
		Status: j.status,
		names:  j.names, targets: slices.Clone(j.targets), groups: j.groups, live: j.live.chunks, texts: j.texts,
	}
	aggregates := j.format.Aggregates
	j.mu.Unlock()
	s.Aggregates = aggregates(s.Phase == Ended)
	s.Counts = map[client.Outcome]int{}
	for _, t := range s.targets {
		s.Counts[t.state]++
	}
	s.Running = s.Counts[client.Running] + s.Counts[Pending]
	return s
}

// A Target is one node of a job.
type Target struct {
	// Index is the place in the sorted list of all targets.
	Index int
	Name  string
	State client.Outcome
	// Message is the first line of a result that is not ok, or what a running target waits for.
	Message string
	// Group numbers the target's result, from 1. It is 0 if there is no result yet.
	Group int
}

// At returns the target with an index.
func (s *Snapshot) At(i int) (Target, bool) {
	if i < 0 || i >= len(s.targets) {
		return Target{}, false
	}
	return s.at(i), true
}

func (s *Snapshot) at(i int) Target {
	t := s.targets[i]
	found := Target{Index: i, Name: s.names[i], State: t.state, Message: printable.Line(t.waiting)}
	if t.group != nil {
		found.Message, found.Group = t.group.message, t.group.number
	}
	return found
}

// Named returns the target with a name.
func (s *Snapshot) Named(name string) (Target, bool) {
	i, found := slices.BinarySearchFunc(s.names, name, compareNames)
	if !found {
		return Target{}, false
	}
	return s.at(i), true
}

// A Query selects targets. Its zero value selects all.
type Query struct {
	State client.Outcome
	Group int
	// Search must occur in the name, the message or the output. Case is ignored.
	Search string
}

// Select returns the targets that match, sorted by name.
func (s *Snapshot) Select(q Query) []Target {
	search := strings.ToLower(q.Search)
	inGroup := make([]bool, len(s.groups)+1)
	inOutput := make([]bool, len(s.targets))
	if search != "" {
		has := func(c chunk) bool {
			text, _ := s.texts.read(c) // Text reports a spool that cannot be read.
			return contains(text, search)
		}
		for _, g := range s.groups {
			inGroup[g.number] = contains(g.message, search) || slices.ContainsFunc(g.text, has)
		}
		for _, c := range s.live {
			inOutput[c.target] = inOutput[c.target] || has(c)
		}
	}
	var selected []Target
	for i := range s.targets {
		t := s.at(i)
		switch {
		case q.State != "" && t.State != q.State, q.Group != 0 && t.Group != q.Group:
		case search == "" || inGroup[t.Group] || inOutput[i] || contains(t.Name, search):
			selected = append(selected, t)
		}
	}
	return selected
}

func contains(text, lowerCase string) bool { return strings.Contains(strings.ToLower(text), lowerCase) }

// A Group is the targets that have the same result.
type Group struct {
	Number  int
	Outcome client.Outcome
	Message string
	Names   []string
}

// Groups groups the targets that have results. Failures come first, and then the larger groups.
func Groups(targets []Target) (groups []Group) {
	places := map[int]int{}
	for _, t := range targets {
		if t.Group == 0 {
			continue
		}
		i, found := places[t.Group]
		if !found {
			i, places[t.Group] = len(groups), len(groups)
			groups = append(groups, Group{Number: t.Group, Outcome: t.State, Message: t.Message})
		}
		groups[i].Names = append(groups[i].Names, t.Name)
	}
	order := States()
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(slices.Index(order, a.Outcome)-slices.Index(order, b.Outcome), len(b.Names)-len(a.Names))
	})
	return groups
}
