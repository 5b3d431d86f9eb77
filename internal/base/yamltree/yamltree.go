// Package yamltree reads YAML into a tree that is safe to walk recursively.
//
// [Parse] reads one document, replaces its aliases by the values that they name, and
// limits its depth and its expanded size. [Entries] lists the keys of a map, with merge
// keys (<<) applied. The caller decides what each scalar means, because facts, data
// layers, playbooks and MCollective's messages each type their scalars differently.
package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// The limits that apply unless [Options] sets others.
const (
	DefaultMaxDepth      = 64
	DefaultMaxAliasBytes = 16 << 20
)

// Options limit a document. The zero value has the default limits.
type Options struct {
	// MaxDepth is how many lists and maps may be nested.
	MaxDepth int
	// MaxAliasBytes is how much aliases may add to the document.
	MaxAliasBytes int
	// ValueBytes is what each aliased value counts beside its text, at least 1. Set
	// it to about the memory that the caller needs for one value.
	ValueBytes int
	// Check, if set, is called once for each key and value that is written in the
	// document. An error stops the reading, and is reported with the node's line.
	Check func(*yaml.Node) error
}

// A Reason classifies an [Error].
type Reason uint8

// The reasons.
const (
	Invalid      Reason = iota // The text is YAML, but breaks a rule of this package or of Check.
	Syntax                     // The text is not YAML.
	OverLimit                  // The document is too deep, or its aliases expand too far.
	NonScalarKey               // A key is a list or a map.
)

// An Error is a mistake in a document. Every error of this package is an *Error. Its
// message may quote a key but never a value, because values can be secrets.
type Error struct {
	Reason  Reason
	Line    int // Line counts from 1, and is 0 if it is not known.
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Parse returns the top value of the one document in text, after [Resolve]. Empty and
// null documents are skipped, and the result is nil if there is no other.
func Parse(text []byte, options Options) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			return nil, syntaxError(err, text)
		}
		top := document.Content[0]
		if IsNull(top) {
			continue
		}
		if root != nil {
			return nil, &Error{Invalid, document.Line, "a second YAML document begins here; a file may have only one"}
		}
		root, err = Resolve(top, options)
		if err != nil {
			return nil, err
		}
	}
}

// IsNull reports whether n is null, which includes a value that was left out.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
