// Package facts holds what a node says about itself: a tree of named values,
// read from YAML or JSON with [Parse] and searched with [Set.Lookup].
//
// A value keeps the type and the digits that it was written with, since filters
// order the text "5.10" as a version and the number 5.10 as a number.
package facts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

const (
	maxSize  = 16 << 20
	maxDepth = 64
)

var (
	errTooLarge = errors.New("the facts are larger than the limit of 16 MiB")
	errTooDeep  = fmt.Errorf("the facts are nested more than %d levels deep", maxDepth)
	errNotMap   = errors.New("facts must be a map of names to values")
)

// A Set is a node's facts. It is immutable, and == compares contents. The zero
// Set is empty.
type Set struct{ root Value }

func newSet(root Value) (Set, error) {
	switch {
	case root.Kind() != Map && root.Kind() != Null:
		return Set{}, errNotMap
	case root.Len() == 0:
		return Set{}, nil
	}
	return Set{root}, nil
}

// Parse reads a map of facts from YAML or JSON in UTF-8. It takes the output of
// Facter and of "puppet facts", whose wrapper it removes. A document with
// nothing in it is the empty Set.
func Parse(yamlOrJSON []byte) (Set, error) {
	if len(yamlOrJSON) > maxSize {
		return Set{}, errTooLarge
	}
	text := bytes.TrimPrefix(yamlOrJSON, []byte("\uFEFF"))
	decode := decodeYAML
	if json.Valid(text) {
		decode = decodeJSON
	}
	root, err := decode(text)
	if err != nil {
		return Set{}, err
	}
	return newSet(unwrap(root))
}

// unwrap returns the facts inside Puppet's Node::Facts record, or else root.
func unwrap(root Value) Value {
	values, _ := root.Lookup("values")
	if values.Kind() != Map {
		return root
	}
	for key := range root.All() {
		if key != "values" && key != "name" && key != "timestamp" && key != "expiration" {
			return root
		}
	}
	return values
}

// Merge returns the facts of all the sets. A later set's top-level fact
// replaces an earlier one's whole.
func Merge(sets ...Set) Set {
	var entries []entry
	for _, s := range sets {
		for name, value := range s.All() {
			entries = append(entries, entry{name, value})
		}
	}
	if len(entries) == 0 {
		return Set{}
	}
	return Set{newMap(entries)}
}

// Lookup returns the fact at a dotted path, as [Value.Lookup] does. It does not
// allocate.
func (s Set) Lookup(path string) (Value, bool) { return s.root.Lookup(path) }

// Len returns the number of top-level facts.
func (s Set) Len() int { return s.root.Len() }

// All yields the top-level facts in name order.
func (s Set) All() iter.Seq2[string, Value] { return s.root.All() }

// MarshalJSON writes an object with sorted keys.
func (s Set) MarshalJSON() ([]byte, error) {
	if s.Len() == 0 {
		return []byte("{}"), nil
	}
	return s.root.MarshalJSON()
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
