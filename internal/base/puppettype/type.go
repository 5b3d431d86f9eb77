// Package puppettype reads Puppet's data types, such as Optional[Array[String[1]]], and checks JSON
// values against them. [Parse] reads a type, and [Type.Convert] turns what a user gave into a value of it.
package puppettype

import (
	"regexp"
	"slices"
)

// A Kind is the sort of JSON value that a type holds, apart from null.
type Kind int

// The kinds. Mixed is that of a type that holds several, or none.
const (
	Mixed Kind = iota
	Text
	Boolean
	Integer
	Number
	Array
	Hash
)

// A Type is a parsed data type. It is safe for concurrent use.
type Type struct {
	name string // In lower case.
	text string
	// inner holds the types that it is made of. For a Hash they are those of the keys and the values.
	inner []*Type
	// words holds the values of an Enum, or the one value of a Boolean.
	words    []string
	anyCase  bool
	patterns []*regexp.Regexp
	fields   []field
	// whole bounds an Integer or a size, and real bounds a Float or a Numeric.
	whole span[int64]
	real  span[float64]
	cost  int64
}

type span[T int64 | float64] struct{ least, most T }

func (s span[T]) has(n T) bool { return s.least <= n && n <= s.most }

// A field is one key of a Struct.
type field struct {
	key      string
	value    *Type
	optional bool
}

// String returns the type in Puppet's syntax, with its aliases replaced by what they stand for.
func (t *Type) String() string { return t.text }

// Cost bounds the steps that checking a value takes for each of its bytes.
func (t *Type) Cost() int64 { return t.cost }

// Optional reports whether the type accepts undef, which is null in JSON.
func (t *Type) Optional() bool { return t.accepts(nil) }

// Sensitive reports whether the type, or a part of it, is Sensitive.
func (t *Type) Sensitive() bool {
	return t.name == "sensitive" || slices.ContainsFunc(t.inner, (*Type).Sensitive) ||
		slices.ContainsFunc(t.fields, func(f field) bool { return f.value.Sensitive() })
}

// bare returns the type without the wrappers that do not change the kind of its values.
func (t *Type) bare() *Type {
	if slices.Contains([]string{"optional", "notundef", "sensitive"}, t.name) && len(t.inner) == 1 {
		return t.inner[0].bare()
	}
	return t
}

// Choices returns the values of a type that is a list of exact words, or else nil.
func (t *Type) Choices() []string {
	if bare := t.bare(); bare.name == "enum" && !bare.anyCase {
		return slices.Clone(bare.words)
	}
	return nil
}

// Kind returns the kind of the type's values.
func (t *Type) Kind() Kind {
	switch bare := t.bare(); bare.name {
	case "string", "enum", "pattern":
		return Text
	case "boolean":
		return Boolean
	case "integer":
		return Integer
	case "float", "numeric":
		return Number
	case "array", "tuple":
		return Array
	case "hash", "struct":
		return Hash
	case "variant":
		var kinds []Kind
		for _, member := range bare.inner {
			if member.name != "undef" {
				kinds = append(kinds, member.Kind())
			}
		}
		if len(slices.Compact(kinds)) == 1 {
			return kinds[0]
		}
	}
	return Mixed
}
