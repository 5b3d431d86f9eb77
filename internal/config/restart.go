package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A restartRule says when a change of a key needs the daemon to be restarted.
// The zero value means never: a reload is enough.
type restartRule uint8

const (
	// always keeps the old value in force after a reload.
	always restartRule = iota + 1
	// withBroker is always, in a daemon that runs a broker.
	withBroker
	// withLegacy is always, on a node that uses MCollective's middleware.
	withLegacy
	// refusesReload is always, and a node also refuses the whole reload.
	refusesReload
)

func (r restartRule) appliesTo(c *Config) bool {
	switch r {
	case withBroker:
		return c.roles()&Broker != 0
	case withLegacy:
		return c.LegacyConnector() != ""
	}
	return r != 0
}

// AwaitingRestart lists, sorted, the keys whose values in next a daemon that
// started with c cannot take on by a reload.
func (c *Config) AwaitingRestart(next *Config) []string {
	return c.changed(next, func(r restartRule) bool { return r.appliesTo(c) })
}

// CheckReload returns an error if next changes a key that a running node can
// neither take on nor ignore, such as its identity.
func (c *Config) CheckReload(next *Config) error {
	if names := c.changed(next, func(r restartRule) bool { return r == refusesReload }); len(names) > 0 {
		return fmt.Errorf("%s: a change of %s needs a restart", next.source(names[0]), names[0])
	}
	return nil
}

// changed lists the keys in use that have a wanted rule and differ in next.
func (c *Config) changed(next *Config, wanted func(restartRule) bool) []string {
	names := slices.Collect(maps.Keys(c.keys.exact))
	names = slices.AppendSeq(names, maps.Keys(c.values))
	names = slices.AppendSeq(names, maps.Keys(next.values))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		k, _ := c.keys.find(name)
		return k == nil || !wanted(k.Restart) || !k.usedBy(c.roles()) || c.text(name) == c.relocated(next, name)
	})
}

// relocated returns a value of next as it would be if next's files were in c's directory. That lets a
// candidate be compared before it is moved into place.
func (c *Config) relocated(next *Config, name string) string {
	const separator = string(filepath.Separator)
	items := slices.Clone(next.items(name))
	for i, item := range items {
		if rest, inside := strings.CutPrefix(item+separator, next.dir+separator); inside && next.dir != c.dir {
			items[i] = filepath.Join(c.dir, rest)
		}
	}
	return strings.Join(items, ",")
}
