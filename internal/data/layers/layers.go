// Package layers looks up a node's data: in its configuration, then its facts,
// then the YAML layers that its stack file lists.
//
// Every look-up reads the files again, so nothing is generated or goes stale.
// References to secrets are text here, and are never resolved.
package layers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/datatree"
)

// MaxKeyLength is the limit on a key, in bytes.
const MaxKeyLength = 1024

// A Store is one of the three places where a key is sought.
type Store string

// The stores, in the order of look-up.
const (
	Configuration Store = "configuration"
	Facts         Store = "facts"
	Layers        Store = "layers"
)

// Data is one node's data. It is safe for concurrent use.
type Data struct {
	cfg   *config.Config
	facts func() facts.Set
}

// New returns the data of the node that has this configuration and whose
// current facts the function gives. It reads nothing yet.
func New(cfg *config.Config, current func() facts.Set) *Data { return &Data{cfg, current} }

// Get returns the value of a key, or nil if it is absent. A stored null is
// "null". The key is a path with colons or, if it has none, with dots.
func (d *Data) Get(key string) (json.RawMessage, error) {
	path, err := splitKey(key)
	if err != nil {
		return nil, err
	}
	known := d.facts()
	if hit, err := d.beforeLayers(path, known); hit != nil || err != nil {
		return hit.value(), err
	}
	tree, err := d.merge(known, func(string, Effect, *datatree.Node) {})
	if err != nil {
		return nil, err
	}
	return tree.Find(path).JSON(), nil
}

// An Explanation says where a key's value came from.
type Explanation struct {
	// Store is where the key was found, or "" if it is absent.
	Store Store
	Value json.RawMessage
	// Origins has an entry for each scalar, empty list and empty map in a value
	// from the layers, and otherwise one for the whole value.
	Origins []Origin
	// Steps follows the stack, also when an earlier store hides the layers.
	Steps []Step
}

// An Origin is the place that set one part of a value.
type Origin struct {
	Key    string          `json:"key"`
	Value  json.RawMessage `json:"value"`
	Source string          `json:"source"` // "FILE:LINE", or "facts".
}

func (o *Origin) value() json.RawMessage {
	if o == nil {
		return nil
	}
	return o.Value
}

// A Step is what one layer did to a key.
type Step struct {
	Layer  string `json:"layer"`
	Effect Effect `json:"effect"`
}

// An Effect is a layer's part in a value, or why it has none.
type Effect string

// The effects.
const (
	Sets      Effect = "sets"
	Changes   Effect = "changes"
	Removes   Effect = "removes"
	NoChange  Effect = "no change"
	NoFile    Effect = "skipped: no such file"
	NoFact    Effect = "skipped: no such fact"
	EmptyFile Effect = "skipped: empty"
	NotAMap   Effect = "skipped: not a map"
)

// Explain looks up a key as Get does.
func (d *Data) Explain(key string) (*Explanation, error) {
	path, err := splitKey(key)
	if err != nil {
		return nil, err
	}
	known := d.facts()
	hit, err := d.beforeLayers(path, known)
	if err != nil {
		return nil, err
	}
	e := &Explanation{}
	tree, err := d.merge(known, func(layer string, skipped Effect, tree *datatree.Node) {
		effect := skipped
		if skipped == "" {
			before := e.Value
			e.Value = tree.Find(path).JSON()
			effect = difference(before, e.Value)
		}
		e.Steps = append(e.Steps, Step{layer, effect})
	})
	switch {
	case err != nil:
		return nil, err
	case hit != nil:
		e.Store, e.Value, e.Origins = Configuration, hit.Value, []Origin{*hit}
		if hit.Source == string(Facts) {
			e.Store = Facts
		}
	case e.Value != nil:
		e.Store = Layers
		tree.Find(path).Leaves(path, func(path []string, leaf *datatree.Node) {
			e.Origins = append(e.Origins, Origin{joinKey(path), leaf.JSON(), leaf.Source()})
		})
	}
	return e, nil
}

func difference(before, after json.RawMessage) Effect {
	switch {
	case bytes.Equal(before, after):
		return NoChange
	case before == nil:
		return Sets
	case after == nil:
		return Removes
	}
	return Changes
}

// CheckKey reports why Get would refuse a key on any node, or nil.
func CheckKey(key string) error {
	_, err := splitKey(key)
	return err
}

func splitKey(key string) ([]string, error) {
	if len(key) > MaxKeyLength {
		return nil, fmt.Errorf("a key is longer than the limit of %d bytes", MaxKeyLength)
	}
	separator := "."
	if strings.Contains(key, ":") {
		// A final colon lets a key of one step hold dots.
		separator, key = ":", strings.TrimSuffix(key, ":")
	}
	path := strings.Split(key, separator)
	if slices.Contains(path, "") {
		return nil, errors.New("a key is a path such as ntp.servers or ntp:servers, with no empty step")
	}
	return path, nil
}

func joinKey(path []string) string {
	switch {
	case !slices.ContainsFunc(path, func(step string) bool { return strings.Contains(step, ".") }):
		return strings.Join(path, ".")
	case len(path) == 1:
		return path[0] + ":"
	}
	return strings.Join(path, ":")
}

// beforeLayers returns the setting or fact at path, or nil. Only settings that
// were given count, so that a default hides no layer.
func (d *Data) beforeLayers(path []string, known facts.Set) (*Origin, error) {
	dotted := strings.Join(path, ".")
	if key := config.DataValue(dotted); d.cfg.IsSet(key) {
		return &Origin{joinKey(path), agents.Text(key.Get(d.cfg)), d.cfg.Source(key)}, nil
	}
	if s, ok := d.cfg.Given(dotted); ok {
		if s.Value == config.Masked {
			return nil, fmt.Errorf("%s: %s is a secret or unknown setting, which is never shown; "+
				"data in the configuration is written %sKEY = VALUE", s.Source, dotted, config.DataPrefix)
		}
		return &Origin{joinKey(path), agents.Text(s.Value), s.Source}, nil
	}
	fact, ok := known.Lookup(dotted)
	if !ok {
		return nil, nil
	}
	value, err := fact.MarshalJSON()
	return &Origin{joinKey(path), value, string(Facts)}, err
}
