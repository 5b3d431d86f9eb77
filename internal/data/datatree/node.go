// Package datatree reads YAML into trees that remember where each value came
// from, and merges them as Salt's PillarStack does.
//
// The files may hold secrets, so no error quotes a value.
package datatree

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Kind is the type of a [Node].
type Kind int

// The kinds, which are JSON's.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// A Node is one value of a tree.
type Node struct {
	Kind   Kind
	Text   string // A scalar, as written.
	Items  []*Node
	Fields map[string]*Node
	File   string
	Line   int

	literal  string   // The JSON of a Bool or Number.
	strategy strategy // What the marker of a List or Map asked for.
	// template is the source of Jinja in a String's text, in a Map's keys, or in what a layer has
	// removed from a List or Map. It is "" if there is none.
	template string
}

// Empty returns the empty map into which the first layer is merged.
func Empty() *Node { return &Node{Kind: Map, Fields: map[string]*Node{}} }

// Source returns "FILE:LINE".
func (n *Node) Source() string { return fmt.Sprintf("%s:%d", n.File, n.Line) }

func (n *Node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", n.Source(), fmt.Sprintf(format, args...))
}

// Find walks a path as Salt's config.get does, and returns nil on a miss. In a
// list, a number is an index, from the end if negative, and a word picks that
// key from the first map that has it.
func (n *Node) Find(path []string) *Node {
	for _, step := range path {
		n = n.child(step)
		if n == nil {
			break
		}
	}
	return n
}

func (n *Node) child(step string) *Node {
	if n.Kind != List {
		return n.Fields[step]
	}
	if i, err := strconv.Atoi(step); err == nil {
		if i < 0 {
			i += len(n.Items)
		}
		if i < 0 || i >= len(n.Items) {
			return nil
		}
		return n.Items[i]
	}
	for _, item := range n.Items {
		if field := item.Fields[step]; field != nil {
			return field
		}
	}
	return nil
}

// Leaves calls visit for each scalar, empty list and empty map at or below n, in
// order, with the steps that lead to it appended to path. visit must not keep
// the slice.
func (n *Node) Leaves(path []string, visit func(path []string, leaf *Node)) {
	if len(n.Items)+len(n.Fields) == 0 {
		visit(path, n)
	}
	for i, item := range n.Items {
		item.Leaves(append(path, strconv.Itoa(i)), visit)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Fields)) {
		n.Fields[key].Leaves(append(path, key), visit)
	}
}

// JSON encodes the tree with its keys sorted, so that equal trees give equal
// bytes. A nil node gives nil.
func (n *Node) JSON() json.RawMessage {
	if n == nil {
		return nil
	}
	return n.appendJSON(nil)
}

func (n *Node) appendJSON(out []byte) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case String:
		return appendString(out, n.Text)
	case List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case Map:
		out = append(out, '{')
		for i, key := range slices.Sorted(maps.Keys(n.Fields)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = n.Fields[key].appendJSON(append(appendString(out, key), ':'))
		}
		return append(out, '}')
	}
	return append(out, n.literal...)
}

func appendString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return append(out, quoted...)
}
