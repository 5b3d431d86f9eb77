package yamltree

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// An Entry is one key of a map, with its value.
type Entry struct {
	Name       string
	Key, Value *yaml.Node
}

// KeyRules say how [Entries] reads keys.
type KeyRules struct {
	// Name returns the name that a scalar key stands for. If it is nil, the name is
	// the key's text.
	Name func(key *yaml.Node) string
	// LastWins lets a repeated key replace the earlier one. Otherwise it is an error.
	LastWins bool
}

// IsMergeKey reports whether key is an unquoted <<.
func IsMergeKey(key *yaml.Node) bool { return key.Kind == yaml.ScalarNode && key.Tag == "!!merge" }

// Entries lists a resolved map, with each name once. The map's own keys come first, in
// the order written. Maps that it merges with << add the keys that it lacks, and among
// those maps an earlier one wins.
func Entries(mapping *yaml.Node, rules KeyRules) ([]Entry, error) {
	var entries []Entry
	var merged []*yaml.Node
	index := make(map[string]int, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, &Error{NonScalarKey, key.Line, "a key must be text"}
		case IsMergeKey(key) && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
			continue
		case IsMergeKey(key):
			merged = append(merged, value)
			continue
		}
		name := key.Value
		if rules.Name != nil {
			name = rules.Name(key)
		}
		earlier, repeated := index[name]
		switch {
		case !repeated:
			index[name] = len(entries)
			entries = append(entries, Entry{name, key, value})
		case rules.LastWins:
			entries[earlier].Value = value
		default:
			return nil, &Error{Invalid, key.Line, fmt.Sprintf("the key %q is given twice", name)}
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			return nil, &Error{Invalid, source.Line, "<< takes a map or a list of maps"}
		}
		inherited, err := Entries(source, rules)
		if err != nil {
			return nil, err
		}
		for _, entry := range inherited {
			if _, present := index[entry.Name]; !present {
				index[entry.Name] = len(entries)
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}
