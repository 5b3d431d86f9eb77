package facts

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nodeCost is what one value counts towards the limit on aliases, beside its text.
const nodeCost = 16

func decodeYAML(text []byte) (Value, error) {
	var root Value
	walk := yamlWalk{aliasBudget: maxSize}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return Value{}, errors.New("neither YAML nor JSON: " + strings.TrimPrefix(err.Error(), "yaml: "))
		}
		top := document.Content[0]
		value, err := walk.value(top, 0, false)
		switch {
		case err != nil:
			return Value{}, err
		case value.Kind() == Null:
		case value.Kind() != Map:
			return Value{}, fmt.Errorf("line %d: %w", top.Line, errNotMap)
		case root.Kind() != Null:
			return Value{}, fmt.Errorf("line %d: a second YAML document; facts take one", document.Line)
		default:
			root = value
		}
	}
}

type yamlWalk struct{ aliasBudget int }

func (w *yamlWalk) value(n *yaml.Node, depth int, aliased bool) (Value, error) {
	if aliased {
		if w.aliasBudget -= nodeCost + len(n.Value); w.aliasBudget < 0 {
			return Value{}, fmt.Errorf("line %d: aliases expand to more than the limit of 16 MiB", n.Line)
		}
	}
	switch {
	case n.Kind == yaml.AliasNode:
		return w.value(n.Alias, depth, true)
	case n.Kind == yaml.ScalarNode:
		return yamlScalar(n), nil
	case depth == maxDepth:
		return Value{}, fmt.Errorf("line %d: %w", n.Line, errTooDeep)
	case n.Kind == yaml.MappingNode:
		return w.mapping(n, depth+1, aliased)
	}
	parts := make([]string, len(n.Content))
	for i, child := range n.Content {
		item, err := w.value(child, depth+1, aliased)
		if err != nil {
			return Value{}, err
		}
		parts[i] = item.packed
	}
	return pack(List, parts), nil
}

func (w *yamlWalk) mapping(n *yaml.Node, depth int, aliased bool) (Value, error) {
	var inherited []Value // Under "<<" keys, strongest first.
	own := make([]entry, 0, len(n.Content)/2)
	for i := 0; i < len(n.Content); i += 2 {
		keyNode := n.Content[i]
		key, err := w.value(keyNode, depth, aliased)
		if err != nil {
			return Value{}, err
		}
		value, err := w.value(n.Content[i+1], depth, aliased)
		switch {
		case err != nil:
			return Value{}, err
		case key.Kind() == List || key.Kind() == Map:
			return Value{}, fmt.Errorf("line %d: a fact's name must be text", keyNode.Line)
		case keyNode.Tag == "!!merge" && value.Kind() == List:
			for _, item := range value.All() {
				inherited = append(inherited, item)
			}
		case keyNode.Tag == "!!merge":
			inherited = append(inherited, value)
		case keyNode.Style == 0: // Ruby writes a symbol as :name.
			own = append(own, entry{strings.TrimPrefix(key.String(), ":"), value})
		default:
			own = append(own, entry{key.String(), value})
		}
	}
	var entries []entry
	for i := len(inherited) - 1; i >= 0; i-- {
		if inherited[i].Kind() != Map {
			return Value{}, fmt.Errorf("line %d: << takes a map or a list of maps", n.Line)
		}
		for key, value := range inherited[i].All() {
			entries = append(entries, entry{key, value})
		}
	}
	return newMap(append(entries, own...)), nil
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
