// Package plain reads and writes Ruby's two serializations, Marshal and YAML, as
// plain data. Nothing that it reads names a class or runs code, and what it
// builds is bounded by the size of the input.
package plain

import (
	"errors"
	"fmt"
	"time"
)

// A Value is nil or one of Bool, Number, String, Symbol, Regexp, Time, Array and Hash.
// Decoded values may share parts, so they are not to be changed.
type Value interface{ plain() }

type (
	// Bool is true or false.
	Bool bool
	// Number is an integer of any size or a finite float, in JSON's notation.
	// It is a float if it has a point or an exponent.
	Number string
	// String is text or bytes. Floats that are not finite, and times in YAML, are
	// read as the text that Ruby prints for them.
	String string
	// Symbol is a Ruby symbol's name.
	Symbol string
	// Array is a list.
	Array []Value
	// Hash is a map in the order written.
	Hash []Pair
)

// A Regexp is the source and flags of a Ruby pattern. It is never compiled here.
type Regexp struct {
	Source string
	Flags  string // Some of "mix", in that order.
}

// A Time is a Ruby time in the years 1900 to 9999. Only Marshal keeps it; in JSON and
// YAML it becomes text.
type Time struct {
	UnixMicro int64
	// Local is false for a time in UTC. Otherwise Offset is its zone's, in seconds east.
	Local  bool
	Offset int
}

func (t Time) utc() time.Time { return time.UnixMicro(t.UnixMicro).UTC() }
func (t Time) text() String   { return String(t.utc().Format(rubyTime)) }

// A Pair is one entry of a Hash.
type Pair struct{ Key, Value Value }

func (Bool) plain()   {}
func (Number) plain() {}
func (String) plain() {}
func (Symbol) plain() {}
func (Regexp) plain() {}
func (Time) plain()   {}
func (Array) plain()  {}
func (Hash) plain()   {}

// A Codec is one serialization.
type Codec interface {
	Encode(Value) ([]byte, error)
	Decode([]byte) (Value, error)
}

// Field returns the entry of a Hash whose key is a symbol.
func Field(name string, v Value) Pair { return Pair{Symbol(name), v} }

// Entry returns the entry of a Hash whose key is a string.
func Entry(name string, v Value) Pair { return Pair{String(name), v} }

// Strings returns a list of texts as an Array.
func Strings(list []string) Array {
	a := make(Array, len(list))
	for i, s := range list {
		a[i] = String(s)
	}
	return a
}

// Get returns the value under a symbol or string key, or nil. As in Ruby, the
// last of two equal keys wins.
func (h Hash) Get(name string) Value {
	for i := len(h) - 1; i >= 0; i-- {
		if key, ok := Text(h[i].Key); ok && key == name {
			return h[i].Value
		}
	}
	return nil
}

// Text returns the text of a String or Symbol.
func Text(v Value) (string, bool) {
	switch v := v.(type) {
	case String:
		return string(v), true
	case Symbol:
		return string(v), true
	}
	return "", false
}

// Set replaces the value under a symbol or string key, if h has that key.
func (h Hash) Set(name string, v Value) {
	for i, p := range h {
		if key, ok := Text(p.Key); ok && key == name {
			h[i].Value = v
		}
	}
}

// The limits on what is decoded.
const (
	MaxDepth  = 64
	MaxValues = 4 << 20

	// Both formats can refer back to an earlier value. Written out in full,
	// the input may grow by this factor, within these bounds.
	growth      = 32
	minExpanded = 1 << 20
	maxExpanded = 128 << 20
)

// ErrLimit is wrapped by every refusal of input that is past a limit.
var ErrLimit = errors.New("past a limit")

// A budget measures a document as if its back references were written out.
type budget struct{ bytes, values int }

func newBudget(input int) budget {
	return budget{bytes: min(minExpanded+growth*min(input, maxExpanded/growth), maxExpanded), values: MaxValues}
}

func (b *budget) spend(values, bytes int) error {
	b.values -= values
	b.bytes -= bytes
	switch {
	case b.values < 0:
		return fmt.Errorf("%w: more than %d values", ErrLimit, MaxValues)
	case b.bytes < 0:
		return fmt.Errorf("%w: back references expand too far", ErrLimit)
	}
	return nil
}

func checkDepth(depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("%w: nested more than %d levels", ErrLimit, MaxDepth)
	}
	return nil
}
