package facts

import (
	"iter"
	"slices"
	"sort"
	"strings"
	"unique"
)

// A Set is a node's facts. It is immutable, and == compares contents. The zero
// Set is empty.
type Set struct {
	// names holds the sorted top-level names, packed as the parts of a list. Most nodes
	// have the same names, so they are interned and a broker stores them once.
	names  unique.Handle[string]
	values Value // A list, in the order of the names.
}

func newSet(root Value) (Set, error) {
	switch {
	case root.Kind() != Map && root.Kind() != Null:
		return Set{}, errNotMap
	case root.Len() == 0:
		return Set{}, nil
	}
	names, values := make([]string, root.Len()), make([]string, root.Len())
	for i := range names {
		names[i], values[i] = root.part(2*i), root.part(2*i+1)
	}
	return Set{unique.Make(pack(List, names).packed), pack(List, values)}, nil
}

// Merge returns the facts of all the sets. If two sets have a top-level fact of the
// same name, the later one replaces the earlier one completely.
func Merge(sets ...Set) Set {
	sets = slices.DeleteFunc(slices.Clone(sets), func(s Set) bool { return s.Len() == 0 })
	if len(sets) == 1 {
		return sets[0]
	}
	var entries []entry
	for _, s := range sets {
		for name, value := range s.All() {
			entries = append(entries, entry{name, value})
		}
	}
	merged, _ := newSet(newMap(entries)) // It is a map.
	return merged
}

func (s Set) name(i int) string { return Value{s.names.Value()}.part(i) }

// Lookup returns the fact at a dotted path, as [Value.Lookup] does. It does not
// allocate.
func (s Set) Lookup(path string) (Value, bool) { return followPath(path, s.child) }

func (s Set) child(name string) (Value, bool) {
	i, found := sort.Find(s.Len(), func(i int) int { return strings.Compare(name, s.name(i)) })
	if !found {
		return Value{}, false
	}
	return Value{s.values.part(i)}, true
}

// Len returns the number of top-level facts.
func (s Set) Len() int { return s.values.Len() }

// SameNames reports, in constant time, whether both sets have the same top-level names.
func (s Set) SameNames(other Set) bool { return s.names == other.names }

// All yields the top-level facts in name order.
func (s Set) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range s.Len() {
			if !yield(s.name(i), Value{s.values.part(i)}) {
				return
			}
		}
	}
}

// MarshalJSON writes an object with sorted keys.
func (s Set) MarshalJSON() ([]byte, error) {
	b := append(make([]byte, 0, 2*len(s.values.packed)+2), '{')
	for name, value := range s.All() {
		if len(b) > 1 {
			b = append(b, ',')
		}
		b = value.appendJSON(append(appendQuoted(b, name), ':'))
	}
	return append(b, '}'), nil
}

// UnmarshalJSON reads an object, or null for the empty Set.
func (s *Set) UnmarshalJSON(data []byte) error {
	var root Value
	if err := root.UnmarshalJSON(data); err != nil {
		return err
	}
	set, err := newSet(root)
	if err == nil {
		*s = set
	}
	return err
}

// Pick returns the values at some dotted paths, as a Set in which each is named by its path. A
// path that leads to nothing, or to null, is left out. The result shares no memory with s.
func (s Set) Pick(paths []string) Set {
	entries := make([]entry, 0, len(paths))
	for _, path := range paths {
		if value, _ := s.Lookup(path); value.Kind() != Null {
			entries = append(entries, entry{path, value})
		}
	}
	picked, _ := newSet(newMap(entries)) // It is a map.
	return picked
}
