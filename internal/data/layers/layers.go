// Package layers looks up a node's data: in its configuration, then its facts,
// then the YAML layers that its stack file lists.
//
// Every look-up reads the files again, so results are never stale. References to
// secrets are returned as text, and are never resolved.
package layers

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/datatree"
)

// MaxKeyLength is the limit on a key, in bytes.
const MaxKeyLength = 1024

// A Store is one of the three places where a key is looked up.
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

// New returns the data of the node with this configuration. current returns the node's
// facts. No file is read until the first look-up.
func New(cfg *config.Config, current func() facts.Set) *Data { return &Data{cfg, current} }

// Get returns the value of a key, or nil if it is absent. A stored null is
// "null". The key is a path with colons or, if it has none, with dots.
func (d *Data) Get(key string) (json.RawMessage, error) {
	path, err := splitKey(key)
	if err != nil {
		return nil, err
	}
	known := d.facts()
	if hit, err := d.settingOrFact(path, known); hit != nil || err != nil {
		return hit.value(), err
	}
	tree, err := d.merge(known, func(string, Effect, *datatree.Node) {})
	if err == nil {
		err = d.checkTemplates(tree, path)
	}
	if err != nil {
		return nil, err
	}
	return tree.Find(path).JSON(), nil
}

// checkTemplates refuses a look-up whose answer depends on Jinja. Other keys stay readable.
func (d *Data) checkTemplates(tree *datatree.Node, path []string) error {
	if err := tree.CheckTemplates(path, joinKey); err != nil {
		return fmt.Errorf("%s%c%w", config.DataDir.Get(d.cfg), filepath.Separator, err)
	}
	return nil
}

// settingOrFact returns the setting or fact at path, or nil. It ignores the defaults of
// settings, so that a default cannot hide a value in a layer.
func (d *Data) settingOrFact(path []string, known facts.Set) (*Origin, error) {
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
