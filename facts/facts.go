// Package facts holds the facts that describe a node. They form a tree of named values,
// which [Parse] reads from YAML or JSON and [Set.Lookup] searches.
//
// A value keeps the type and the digits that it was written with, because filters order
// the text "5.10" as a version and the number 5.10 as a number.
package facts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// Parse reads a map of facts from YAML or JSON in UTF-8. It accepts the output of
// Facter and of "puppet facts", and removes the wrapper that Puppet adds. An empty
// document gives the empty Set.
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
	return newSet(unwrapPuppet(root))
}

// unwrapPuppet returns the facts inside Puppet's Node::Facts record, or else root.
func unwrapPuppet(root Value) Value {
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
