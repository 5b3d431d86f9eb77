// Package config reads MCollective's "key = value" files.
//
// Load finds, reads and validates a role's files. Each key is declared once, as
// a Key in one of the keys_*.go files. The methods that read a value return no
// error, because Load has refused what they could not convert.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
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
}

type value struct {
	key       *Key     // nil for a key that is not declared
	items     []string // one, unless the key is a list; paths are absolute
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

// Warnings returns what is odd but not wrong, each starting with its file and line.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

// IsSet reports whether a file or the environment gave the key a value. An
// empty list counts as one.
func (c *Config) IsSet(key string) bool {
	v, ok := c.values[key]
	return ok && (len(v.items) > 0 || v.key != nil && v.key.Kind.isList())
}

// Source says where the key was set: "file:line", "$VARIABLE" or "default".
func (c *Config) Source(key string) string {
	if v, ok := c.values[key]; ok {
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
		return k.Kind.split(k.Derive(c))
	}
	items := k.Kind.split(k.Default)
	for i, item := range items {
		if rest, ok := strings.CutPrefix(item, "{statedir}"); ok {
			item = c.Path("statedir") + rest
		} else if rest, ok := strings.CutPrefix(item, "{dir}"); ok {
			item = c.dir + rest
		}
		if k.Kind.isPath() {
			item = c.absolute(item, c.dir)
		}
		items[i] = item
	}
	return items
}

// String returns the key's value, or its default.
func (c *Config) String(key string) string { return strings.Join(c.items(key), ",") }

// List returns the items of a List key.
func (c *Config) List(key string) []string { return slices.Clone(c.items(key)) }

// Path returns a Path key's value as an absolute path, or "" if it has none.
func (c *Config) Path(key string) string { return c.String(key) }

// Paths returns the absolute paths of a Paths or CommaPaths key, in the order written.
func (c *Config) Paths(key string) []string { return c.List(key) }

// Bool returns a Bool key's value.
func (c *Config) Bool(key string) bool {
	b, _ := ParseBool(c.String(key))
	return b
}

// Int returns an Int or Port key's value.
func (c *Config) Int(key string) int {
	n, _ := strconv.Atoi(c.String(key))
	return n
}

// Float returns a Float key's value.
func (c *Config) Float(key string) float64 {
	f, _ := strconv.ParseFloat(c.String(key), 64)
	return f
}

// Size returns a Size key's value in bytes.
func (c *Config) Size(key string) int64 {
	n, _ := parseSize(c.String(key))
	return n
}

// Duration returns a Duration key's value.
func (c *Config) Duration(key string) time.Duration {
	d, _ := ParseDuration(c.String(key))
	return d
}

// Mode returns a Mode key's value.
func (c *Config) Mode(key string) fs.FileMode {
	m, _ := parseMode(c.String(key))
	return m
}

// Sub returns the keys that are set below prefix, declared or not, by the rest
// of their names: Sub("plugin.backup") has "dir" for plugin.backup.dir. A final
// dot in prefix is optional. Secrets are not masked.
func (c *Config) Sub(prefix string) map[string]string {
	prefix = strings.TrimSuffix(prefix, ".") + "."
	sub := map[string]string{}
	for name := range c.values {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			sub[rest] = c.String(name)
		}
	}
	return sub
}

// Names returns, sorted, the names that follow prefix in keys that are set:
// Names("plugin.sdb") lists the profiles.
func (c *Config) Names(prefix string) []string {
	var names []string
	for rest := range c.Sub(prefix) {
		name, _, _ := strings.Cut(rest, ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Pool returns the key prefixes of a pool's members, in order:
// Pool("plugin.nats.pool") starts with "plugin.nats.pool.1". If the pool has a
// size, members past it are left out. Each member has a host.
func (c *Config) Pool(pool string) []string {
	var numbers []int
	for _, name := range c.Names(pool) {
		n, _ := strconv.Atoi(name)
		if isOrdinal(name) && (!c.IsSet(pool+".size") || n <= c.Int(pool+".size")) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	members := make([]string, len(numbers))
	for i, n := range numbers {
		members[i] = pool + "." + strconv.Itoa(n)
	}
	return members
}

// A Setting is a key's value, fit to be shown.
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
		s := Setting{Key: name, Value: c.String(name), Source: v.source, Secret: v.key == nil || v.key.Secret}
		switch {
		case v.reference != "":
			s.Value, s.Secret = v.reference, true
		case s.Secret && s.Value != "" && !strings.HasPrefix(s.Value, referencePrefix):
			s.Value = Masked
		}
		settings = append(settings, s)
	}
	for name, k := range c.keys.exact {
		if _, set := c.values[name]; !set && k.Retired == "" && k.usedBy(c.roles()) && c.String(name) != "" {
			settings = append(settings, Setting{Key: name, Value: c.String(name), Source: "default"})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Key, b.Key) })
	return settings
}

// roles adds the broker's role to that of a node which embeds one.
func (c *Config) roles() Role {
	if c.role == Node && c.Bool("broker.embedded") {
		return Node | Broker
	}
	return c.role
}

// Resolve replaces each sdb:// value that this role uses by what fetch returns
// for it, in order of key, and reports all failures together. fetch may read c.
func (c *Config) Resolve(fetch func(key, reference string) (string, error)) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		v, text := c.values[name], c.String(name)
		if v.reference != "" || !isReference(v.key, text) || v.key != nil && !v.key.usedBy(c.roles()) {
			continue
		}
		secret, err := fetch(name, text)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", v.source, name, err))
			continue
		}
		v.items, v.reference = []string{secret}, text
		c.values[name] = v
	}
	return errors.Join(problems...)
}

func isReference(k *Key, text string) bool {
	return (k == nil || k.Kind == Text) && strings.HasPrefix(text, referencePrefix)
}
