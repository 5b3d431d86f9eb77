// Package config reads MCollective's "key = value" files.
//
// [Load] finds, reads and validates a role's files. Each setting is declared
// once, in one of the keys_*.go files, and is read through its typed [Key]:
//
//	ttl := config.TTL.Get(cfg)
package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Masked stands in for a secret's value.
const Masked = "********"

const referencePrefix = "sdb://"

// A Config is a validated configuration. Its methods may be called
// concurrently, Resolve excepted.
type Config struct {
	keys     *table
	role     Role
	dir      string
	file     string
	files    []string
	home     string
	values   map[string]value
	warnings []string
	// beforeFragments holds the values as they were before server.cfg.d was read.
	beforeFragments map[string]value
	// bundleDir is where the node's bundle is unpacked, and bundleParts lists the folders in it.
	bundleDir   string
	bundleParts []string
}

type value struct {
	key       *declaration // nil for a key that is not declared
	items     []string     // one, unless the key is a list; paths are absolute
	source    string
	reference string // what Resolve replaced
}

// Role returns the role that the configuration was loaded for.
func (c *Config) Role() Role { return c.role }

// Dir returns the configuration directory, which also holds policies/ and plugin.d/.
func (c *Config) Dir() string { return c.dir }

// File returns the main file.
func (c *Config) File() string { return c.file }

// Files returns every file that was read, in order.
func (c *Config) Files() []string { return slices.Clone(c.files) }

// Warnings returns the problems that did not stop the loading. Each starts with its
// file and line.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

// IsSet reports whether a file or the environment gave the key a value. An
// empty list counts as one.
func (c *Config) IsSet(key Key) bool { return c.isSet(c.declaredName(key)) }

func (c *Config) isSet(name string) bool {
	v, ok := c.values[name]
	return ok && (len(v.items) > 0 || v.key != nil && v.key.Key.kind().isList())
}

// Source says where the key was set: "file:line", "$VARIABLE" or "default".
func (c *Config) Source(key Key) string { return c.source(c.declaredName(key)) }

func (c *Config) source(name string) string {
	if v, ok := c.values[name]; ok {
		return v.source
	}
	return "default"
}

func (c *Config) items(name string) []string {
	if v, ok := c.values[name]; ok {
		return v.items
	}
	k, _ := c.keys.find(name)
	switch {
	case k == nil:
		return nil
	case k.Derive != nil:
		return k.Key.kind().split(k.Derive(c))
	}
	items := k.Key.kind().split(k.Default)
	for i, item := range items {
		if rest, ok := strings.CutPrefix(item, "{statedir}"); ok {
			item = StateDir.Get(c) + rest
		} else if rest, ok := strings.CutPrefix(item, "{dir}"); ok {
			item = c.dir + rest
		}
		if k.Key.kind().isPath() {
			item = c.absolute(item, c.dir)
		}
		items[i] = item
	}
	return items
}

// Text returns a key's value, or its default, as text. A list has commas
// between its items. A secret is not masked.
func (c *Config) Text(key Key) string { return c.text(c.declaredName(key)) }

func (c *Config) text(name string) string { return strings.Join(c.items(name), ",") }

func (c *Config) list(key Key) []string { return slices.Clone(c.items(c.declaredName(key))) }

// declaredName returns the key's name. It panics if the key is not declared with that
// type.
func (c *Config) declaredName(key Key) string {
	if k, _ := c.keys.find(key.Name()); k == nil || k.Key.kind() != key.kind() {
		panic(fmt.Sprintf("config: %s is not declared as a %T", key.Name(), key))
	}
	return key.Name()
}

// AgentSettings returns the keys below plugin.AGENT, by the rest of their
// names, with the declared defaults filled in. Secrets are not masked.
func (c *Config) AgentSettings(agent string) map[string]string {
	prefix := "plugin." + agent + "."
	settings := c.Sub(prefix)
	for name := range c.keys.exact {
		if rest, ok := strings.CutPrefix(name, prefix); ok && c.hasDefault(name) {
			settings[rest] = c.text(name)
		}
	}
	return settings
}

// hasDefault reports whether a key that is not set has a value for this role.
func (c *Config) hasDefault(name string) bool {
	_, set := c.values[name]
	k := c.keys.exact[name]
	return !set && k.Retired == "" && k.usedBy(c.roles()) && c.text(name) != ""
}

// Sub returns the keys that are set below prefix, declared or not, by the rest
// of their names: Sub("plugin.backup") has "dir" for plugin.backup.dir. A final
// dot in prefix is optional. Secrets are not masked.
func (c *Config) Sub(prefix string) map[string]string {
	prefix = strings.TrimSuffix(prefix, ".") + "."
	sub := map[string]string{}
	for name := range c.values {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			sub[rest] = c.text(name)
		}
	}
	return sub
}

// namesBelow returns, sorted, the parts that follow prefix in keys that are set.
func (c *Config) namesBelow(prefix string) []string {
	var names []string
	for rest := range c.Sub(prefix) {
		name, _, _ := strings.Cut(rest, ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A Setting is a key and its value, with secrets masked so that it can be shown.
type Setting struct {
	Key string `json:"key"`
	// Value is Masked for a secret, or the reference that names the secret.
	Value string `json:"value"`
	// Source is as Config.Source gives it.
	Source string `json:"source"`
	// Secret is also true of keys that are not declared, since they may be.
	Secret bool `json:"secret"`
}

// Settings returns the keys that are set and the role's defaults, sorted by key.
func (c *Config) Settings() []Setting {
	var settings []Setting
	for name, v := range c.values {
		s := Setting{Key: name, Value: c.text(name), Source: v.source, Secret: v.key == nil || v.key.Secret}
		switch {
		case v.reference != "":
			s.Value, s.Secret = v.reference, true
		case s.Secret && s.Value != "" && !strings.HasPrefix(s.Value, referencePrefix):
			s.Value = Masked
		}
		settings = append(settings, s)
	}
	for name := range c.keys.exact {
		if c.hasDefault(name) {
			settings = append(settings, Setting{Key: name, Value: c.text(name), Source: "default"})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Key, b.Key) })
	return settings
}

// Paths returns the absolute paths that one of the Settings holds, or nil if
// it is not declared as a path or paths.
func (c *Config) Paths(s Setting) []string {
	if k, _ := c.keys.find(s.Key); k != nil && k.Key.kind().holdsPath(c.text(s.Key)) {
		return slices.Clone(c.items(s.Key))
	}
	return nil
}

// Given returns the setting with a name that a user typed, and whether a file or
// the environment gave it a value.
func (c *Config) Given(name string) (Setting, bool) {
	if !c.isSet(name) {
		return Setting{}, false
	}
	settings := c.Settings()
	return settings[slices.IndexFunc(settings, func(s Setting) bool { return s.Key == name })], true
}

// roles adds the broker's role to that of a node which embeds one.
func (c *Config) roles() Role {
	if c.role == Node && BrokerEmbedded.Get(c) {
		return Node | Broker
	}
	return c.role
}

// Resolve replaces each sdb:// value that this role uses by what fetch returns
// for it, in order of key, and reports all failures together. A key that is not in use
// is left with no value. fetch may read c.
func (c *Config) Resolve(fetch func(key, reference string) (string, error)) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		v, text := c.values[name], c.text(name)
		if v.reference != "" || !isReference(v.key, text) {
			continue
		}
		if v.key != nil && !c.uses(v.key, name) {
			v.items, v.reference = nil, text
			c.values[name] = v
			continue
		}
		secret, err := fetch(name, text)
		if err == nil && v.key != nil {
			err = v.key.validateSecret(secret)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", v.source, name, err))
			continue
		}
		v.items, v.reference = []string{secret}, text
		c.values[name] = v
	}
	return errors.Join(problems...)
}

// validateSecret checks what a reference resolved to, without quoting it.
func (k *declaration) validateSecret(secret string) error {
	if err := k.validate(secret); err != nil {
		return fmt.Errorf("the secret that it refers to %w", err)
	}
	return nil
}

func isReference(k *declaration, text string) bool {
	return (k == nil || k.Key.kind() == kindText) && strings.HasPrefix(text, referencePrefix)
}
