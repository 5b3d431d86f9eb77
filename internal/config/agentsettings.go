package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ForAgent is the reverse of [Config.AgentSettings]. It returns a configuration that
// holds only those settings, so that a standard agent can read its agents.Host.Settings
// through typed keys. A setting that is missing or empty has its declared default.
//
// The settings of a node are already valid, but a program that makes its own Host may
// pass anything, so they are checked again.
func ForAgent(agent string, settings map[string]string) (*Config, error) {
	c := &Config{keys: declared(), role: Node, values: map[string]value{}}
	var problems []error
	for _, rest := range slices.Sorted(maps.Keys(settings)) {
		k, name := c.keys.find("plugin." + agent + "." + rest)
		text := settings[rest]
		if k == nil || text == "" {
			continue
		}
		items := []string{text}
		if k.Key.kind().isList() {
			items = kindList.split(text) // AgentSettings joins every kind of list with commas.
		}
		for _, item := range items {
			if err := k.validate(item); err != nil {
				problems = append(problems, fmt.Errorf("%s %w", name, err))
			}
		}
		c.values[name] = value{key: k, items: items, source: "given"}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return c, nil
}

// GetAnyCase returns the items of every key that is set and has this name in any letter
// case. It is for families in which the part that users choose is not case-sensitive.
func (k List) GetAnyCase(c *Config) []string {
	c.declaredName(k)
	var items []string
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		if strings.EqualFold(name, k.Name()) {
			items = append(items, c.items(name)...)
		}
	}
	return items
}
