package facts

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.org/muster/internal/base/yamltree"
)

// valueBytes is what one value counts towards the limit on aliases, beside its text.
const valueBytes = 16

func decodeYAML(text []byte) (Value, error) {
	root, err := yamltree.Parse(text, yamltree.Options{
		MaxDepth: maxDepth, MaxAliasBytes: maxSize, ValueBytes: valueBytes,
	})
	if mistake, ok := errors.AsType[*yamltree.Error](err); ok && mistake.Reason == yamltree.Syntax {
		return Value{}, fmt.Errorf("neither YAML nor JSON: %w", err)
	}
	if root == nil {
		return Value{}, err
	}
	if root.Kind != yaml.MappingNode {
		return Value{}, fmt.Errorf("line %d: %w", root.Line, errNotMap)
	}
	return yamlMap(root)
}

func yamlValue(n *yaml.Node) (Value, error) {
	switch n.Kind {
	case yaml.ScalarNode:
		return yamlScalar(n), nil
	case yaml.MappingNode:
		return yamlMap(n)
	}
	items := make([]Value, len(n.Content))
	for i, child := range n.Content {
		item, err := yamlValue(child)
		if err != nil {
			return Value{}, err
		}
		items[i] = item
	}
	return NewList(items...), nil
}

func yamlMap(n *yaml.Node) (Value, error) {
	fields, err := yamltree.Entries(n, yamltree.KeyRules{Name: factName, LastWins: true})
	if err != nil {
		return Value{}, err
	}
	entries := make([]entry, len(fields))
	for i, field := range fields {
		value, err := yamlValue(field.Value)
		if err != nil {
			return Value{}, err
		}
		entries[i] = entry{field.Name, value}
	}
	return newMap(entries), nil
}

// factName returns a key's text, without the colon that Ruby writes before a symbol.
func factName(key *yaml.Node) string {
	name := yamlScalar(key).String()
	if key.Style == 0 {
		return strings.TrimPrefix(name, ":")
	}
	return name
}

// yamlScalar reads dates, Ruby's tagged objects, and numbers that JSON could not
// carry as written (007, 0x1F) as text.
func yamlScalar(n *yaml.Node) Value {
	switch n.ShortTag() {
	case "!!null":
		return Value{}
	case "!!bool":
		return NewBool(strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		if strings.Trim(n.Value, "0123456789+-.eE") == "" && json.Valid([]byte(n.Value)) {
			return scalar(Number, n.Value)
		}
	case "!!binary", "!binary":
		if raw, err := base64.StdEncoding.DecodeString(n.Value); err == nil {
			return NewText(string(raw))
		}
	}
	return NewText(n.Value)
}
