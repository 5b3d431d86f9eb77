package datatree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	markerKey = "__"
	maxDepth  = 64
	// maxAliased bounds what aliases may add to one file, counting each value
	// as its text plus valueCost.
	maxAliased = 16 << 20
	valueCost  = 128
)

// Parse reads one YAML document. The result is Null if the text has none. name
// is the file as origins and errors should show it.
func Parse(name string, text []byte) (*Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	tree := &Node{File: name, Line: 1}
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return tree, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The library's message would quote a password that begins with *.
			return nil, fmt.Errorf("%s: an alias names no anchor; quote a value that begins with *", name)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		p := parser{file: name}
		next, err := p.value(doc.Content[0], place{})
		switch {
		case err != nil:
			return nil, err
		case next.Kind == Null:
		case tree.Kind != Null:
			return nil, next.errorf("a second YAML document begins here; give it a file of its own")
		default:
			tree = next
		}
	}
}

type parser struct {
	file    string
	aliased int
}

// A place is what surrounds a value.
type place struct {
	depth           int
	inAlias, inList bool
}

func (p *parser) value(y *yaml.Node, at place) (*Node, error) {
	n := &Node{File: p.file, Line: y.Line}
	if at.depth++; at.depth > maxDepth {
		return nil, n.errorf("nested deeper than the limit of %d levels", maxDepth)
	}
	if at.inAlias {
		if p.aliased += valueCost + len(y.Value); p.aliased > maxAliased {
			return nil, n.errorf("aliases expand past the limit of 16 MiB")
		}
	}
	if y.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}, y.ShortTag()) {
		return nil, n.errorf("YAML tags are not supported; quote a value that begins with !")
	}
	switch y.Kind {
	case yaml.AliasNode:
		at.inAlias = true
		return p.value(y.Alias, at)
	case yaml.SequenceNode:
		return n, p.fillList(n, y, at)
	case yaml.MappingNode:
		return n, p.fillMap(n, y, at)
	}
	n.Text = y.Value
	n.Kind, n.literal = scalar(y)
	return n, nil
}

func (p *parser) fillList(n *Node, y *yaml.Node, at place) error {
	n.Kind = List
	for i, content := range y.Content {
		inner := at
		inner.inList = at.inList || i > 0 || !hasMarker(content)
		item, err := p.value(content, inner)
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
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	for i := 0; y.Kind == yaml.MappingNode && i < len(y.Content); i += 2 {
		if y.Content[i].Value == markerKey {
			return true
		}
	}
	return false
}

func (p *parser) fillMap(n *Node, y *yaml.Node, at place) error {
	n.Kind, n.Fields = Map, make(map[string]*Node, len(y.Content)/2)
	var inherited []*Node
	for pair := range slices.Chunk(y.Content, 2) {
		key, err := p.value(pair[0], at)
		if err != nil {
			return err
		}
		value, err := p.value(pair[1], at)
		switch {
		case err != nil:
			return err
		case key.Kind >= List:
			return key.errorf("a key must be text; layers are not templates, so quote a value that begins with {{")
		case pair[0].ShortTag() == "!!merge" && value.Kind == List:
			inherited = append(inherited, value.Items...)
		case pair[0].ShortTag() == "!!merge":
			inherited = append(inherited, value)
		case n.Fields[key.Text] != nil:
			return key.errorf("the key %q is given twice", key.Text)
		default:
			n.Fields[key.Text] = value
		}
	}
	for _, from := range inherited {
		if from.Kind != Map {
			return from.errorf("<< takes a map or a list of maps")
		}
		for key, value := range from.Fields {
			if n.Fields[key] == nil {
				n.Fields[key] = value
			}
		}
		if n.strategy == "" {
			n.strategy = from.strategy
		}
	}
	return n.takeMarker(at)
}

// takeMarker moves a map's "__" key out of its data.
func (n *Node) takeMarker(at place) error {
	marker := n.Fields[markerKey]
	if marker == nil {
		return nil
	}
	delete(n.Fields, markerKey)
	n.strategy = strategy(marker.Text)
	switch {
	case at.inList:
		return marker.errorf(`"__" has no effect here: a list's marker is its first item, and what is inside a list is never merged`)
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
