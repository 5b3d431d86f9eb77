package layers

import (
	"bytes"
	"encoding/json"

	"example.org/muster/internal/data/datatree"
)

// An Explanation says where a key's value came from.
type Explanation struct {
	// Store is where the key was found, or "" if it is absent.
	Store Store
	Value json.RawMessage
	// Origins has an entry for each scalar, empty list and empty map in a value
	// from the layers, and otherwise one for the whole value.
	Origins []Origin
	// Steps has an entry for each layer of the stack, even if the value came from an
	// earlier store.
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

// An Effect says what a layer did to a value, or why the layer was skipped.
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

// Explain looks up a key as Get does, and reports where each part of the value came from.
func (d *Data) Explain(key string) (*Explanation, error) {
	path, err := splitKey(key)
	if err != nil {
		return nil, err
	}
	known := d.facts()
	hit, err := d.settingOrFact(path, known)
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
	if err == nil && hit == nil {
		err = d.checkTemplates(tree, path)
	}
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
