package facts

import (
	"encoding/binary"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// A Kind is the type that a value was written with.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Text
	Number
	Bool
	List
	Map
)

// A Value is one fact, or a part of one. It is immutable, and == compares
// contents. The zero Value is null.
type Value struct {
	// packed holds the whole tree in one string. A broker keeps millions of values, and the
	// garbage collector does not have to scan strings.
	//
	// The first byte is the Kind. For a scalar, its text follows. For a list or a map, the
	// number of parts follows, then the offset at which each part ends, and then the parts.
	// A list's parts are its values. A map's parts are its keys and values in turn, sorted
	// by key. Null is the empty string.
	packed string
}

const (
	wordSize   = 4
	headerSize = 1 + wordSize
)

// NewText returns s as a value of kind Text.
func NewText(s string) Value { return scalar(Text, strings.ToValidUTF8(s, "\uFFFD")) }

// NewInt returns n as a value of kind Number.
func NewInt(n int64) Value { return scalar(Number, strconv.FormatInt(n, 10)) }

// NewBool returns b as a value of kind Bool.
func NewBool(b bool) Value {
	if b {
		return Value{string(rune(Bool)) + "true"}
	}
	return Value{string(rune(Bool)) + "false"}
}

// NewList returns a value of kind List.
func NewList(items ...Value) Value {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = item.packed
	}
	return pack(List, parts)
}

func scalar(kind Kind, text string) Value { return Value{string(rune(kind)) + text} }

type entry struct {
	key   string
	value Value
}

// newMap returns a map of the entries, which it sorts in place. If a key is repeated,
// the last entry wins.
func newMap(entries []entry) Value {
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	parts := make([]string, 0, 2*len(entries))
	for i, e := range entries {
		if i+1 == len(entries) || entries[i+1].key != e.key {
			parts = append(parts, e.key, e.value.packed)
		}
	}
	return pack(Map, parts)
}

// pack encodes a list or a map in the layout that [Value] describes.
func pack(kind Kind, parts []string) Value {
	end := headerSize + wordSize*len(parts)
	size := end
	for _, part := range parts {
		size += len(part)
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte(byte(kind))
	var word [wordSize]byte
	b.Write(binary.LittleEndian.AppendUint32(word[:0], uint32(len(parts))))
	for _, part := range parts {
		end += len(part)
		b.Write(binary.LittleEndian.AppendUint32(word[:0], uint32(end)))
	}
	for _, part := range parts {
		b.WriteString(part)
	}
	return Value{b.String()}
}

// word returns the 32-bit number at an offset of the encoding.
func (v Value) word(at int) int {
	return int(binary.LittleEndian.Uint32([]byte(v.packed[at : at+wordSize])))
}

// part returns part i of a list or a map.
func (v Value) part(i int) string {
	start := headerSize + wordSize*v.word(1)
	if i > 0 {
		start = v.word(headerSize + wordSize*(i-1))
	}
	return v.packed[start:v.word(headerSize+wordSize*i)]
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.packed == "" {
		return Null
	}
	return Kind(v.packed[0])
}

// String returns a scalar's text as it was written, "" for null, and JSON for
// a list or a map.
func (v Value) String() string {
	switch v.Kind() {
	case Null:
		return ""
	case List, Map:
		return string(v.appendJSON(nil))
	}
	return v.packed[1:]
}

// Len returns the number of items in a list or a map, and 0 for other kinds.
func (v Value) Len() int {
	switch v.Kind() {
	case List:
		return v.word(1)
	case Map:
		return v.word(1) / 2
	}
	return 0
}

// At returns item i of a list, or entry i of a map in key order. A list's keys
// are empty. It panics unless 0 <= i < Len().
func (v Value) At(i int) (key string, item Value) {
	if i < 0 || i >= v.Len() {
		panic("facts: index out of range")
	}
	if v.Kind() == List {
		return "", Value{v.part(i)}
	}
	return v.part(2 * i), Value{v.part(2*i + 1)}
}

// All yields the results of [Value.At] in order.
func (v Value) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range v.Len() {
			if !yield(v.At(i)) {
				return
			}
		}
	}
}

// Encoding returns the media type of what String returns: "application/json"
// for a list or a map, and otherwise "text/plain".
func (v Value) Encoding() string {
	if v.Kind() == List || v.Kind() == Map {
		return "application/json"
	}
	return "text/plain"
}
