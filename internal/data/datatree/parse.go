package datatree

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"example.org/muster/internal/base/yamltree"
)

const (
	// markerKey is the key whose value names the merge strategy of a map or a list.
	markerKey = "__"
	// valueBytes is what one value counts towards the limit on aliases, beside its text.
	valueBytes = 128
)

// Parse reads one YAML document. The result is Null if the text has none. name
// is the file as origins and errors should show it.
func Parse(name string, text []byte) (*Node, error) {
	p := parser{file: name}
	root, err := yamltree.Parse(text, yamltree.Options{ValueBytes: valueBytes, Check: checkTag})
	if err != nil {
		return nil, p.locate(err)
	}
	if root == nil {
		return &Node{File: name, Line: 1}, nil
	}
	return p.value(root, false)
}

func checkTag(y *yaml.Node) error {
	standard := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}
	if y.Style&yaml.TaggedStyle != 0 && !slices.Contains(standard, y.ShortTag()) {
		return errors.New("YAML tags are not supported; put a value that begins with ! in quotes")
	}
	return nil
}

type parser struct{ file string }

// locate rewrites an error from yamltree in the form FILE:LINE: MESSAGE.
func (p parser) locate(err error) error {
	mistake, ok := errors.AsType[*yamltree.Error](err)
	if !ok || mistake.Line == 0 {
		return fmt.Errorf("%s: %w", p.file, err)
	}
	message := mistake.Message
	if mistake.Reason == yamltree.NonScalarKey {
		message += "; layers are not templates, so write a value that begins with {{ as !!str \"{{ ... }}\""
	}
	return fmt.Errorf("%s:%d: %s", p.file, mistake.Line, message)
}

// value converts y. inList is true inside the items of a list, which are never merged.
func (p parser) value(y *yaml.Node, inList bool) (*Node, error) {
	n := &Node{File: p.file, Line: y.Line}
	switch y.Kind {
	case yaml.SequenceNode:
		return n, p.fillList(n, y, inList)
	case yaml.MappingNode:
		return n, p.fillMap(n, y, inList)
	}
	n.Text = y.Value
	n.Kind, n.literal = scalar(y)
	n.template = p.templateSource(y)
	return n, nil
}

// templateSource returns "FILE:LINE" if a scalar has Jinja and no tag, and otherwise "".
func (p parser) templateSource(y *yaml.Node) string {
	if y.Style&yaml.TaggedStyle != 0 || !hasTemplate(y.Value) {
		return ""
	}
	return (&Node{File: p.file, Line: y.Line}).Source()
}

func (p parser) fillList(n *Node, y *yaml.Node, inList bool) error {
	n.Kind = List
	for i, content := range y.Content {
		isListMarker := i == 0 && hasMarker(content)
		item, err := p.value(content, inList || !isListMarker)
		if err != nil {
			return err
		}
		if item.strategy != "" {
			n.strategy = item.strategy
		} else {
			n.Items = append(n.Items, item)
		}
	}
	return nil
}

func hasMarker(y *yaml.Node) bool {
	for i := 0; y.Kind == yaml.MappingNode && i < len(y.Content); i += 2 {
		if y.Content[i].Value == markerKey {
			return true
		}
	}
	return false
}

func (p parser) fillMap(n *Node, y *yaml.Node, inList bool) error {
	entries, err := yamltree.Entries(y, yamltree.KeyRules{})
	if err != nil {
		return p.locate(err)
	}
	n.Kind, n.Fields = Map, make(map[string]*Node, len(entries))
	for _, entry := range entries {
		n.template = cmp.Or(n.template, p.templateSource(entry.Key))
		n.Fields[entry.Name], err = p.value(entry.Value, inList)
		if err != nil {
			return err
		}
	}
	return n.takeMarker(inList)
}

// takeMarker moves a map's "__" key out of its data.
func (n *Node) takeMarker(inList bool) error {
	marker := n.Fields[markerKey]
	if marker == nil {
		return nil
	}
	delete(n.Fields, markerKey)
	n.strategy = strategy(marker.Text)
	switch {
	case inList:
		return marker.errorf(`"__" has no effect here: a list's marker is its first item, ` +
			`and what is inside a list is never merged`)
	case !slices.Contains([]strategy{mergeLast, mergeFirst, remove, overwrite}, n.strategy):
		return marker.errorf(`"__" must be merge-last, merge-first, remove or overwrite`)
	}
	return nil
}

// scalar returns a scalar's kind and, for a Bool or Number, its JSON. Booleans
// are those of YAML 1.1, as in Salt. Dates and numbers that JSON would change,
// such as the mode 0644, stay text.
func scalar(y *yaml.Node) (Kind, string) {
	tag := y.ShortTag()
	if y.Style == 0 || tag == "!!bool" {
		switch y.Value {
		case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON":
			return Bool, "true"
		case "false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
			return Bool, "false"
		}
	}
	switch tag {
	case "!!null":
		return Null, ""
	case "!!int", "!!float":
		if _, err := strconv.ParseFloat(y.Value, 64); err == nil && json.Valid([]byte(y.Value)) {
			return Number, y.Value
		}
	}
	return String, ""
}
