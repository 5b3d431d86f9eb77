package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// The folders that a bundle may have. Each has the name of the node's own folder, if there is one.
const (
	PoliciesPart = "policies"
	AgentsPart   = "agents"
	ModulesPart  = "modules"
	DataPart     = "data"
	SettingsPart = "server.cfg.d"
)

// PolicyDir returns the directory of the node's policies.
func (c *Config) PolicyDir() string { return c.partDir(PoliciesPart) }

// ModulesDir returns the directory of the node's modules.
func (c *Config) ModulesDir() string { return c.partDir(ModulesPart) }

// partDir returns the bundle's folder of that name if it has one, and otherwise the node's own.
func (c *Config) partDir(part string) string {
	if slices.Contains(c.bundleParts, part) {
		return filepath.Join(c.bundleDir, part)
	}
	return filepath.Join(c.dir, part)
}

// WithBundle returns the configuration of a node that has the bundle which is unpacked in dir. Each
// part that the bundle has replaces the node's own. Of the node's own server.cfg.d, the keys that
// no bundle may set stay in force.
func (c *Config) WithBundle(dir string) (*Config, error) {
	next := *c
	next.values, next.files, next.warnings = maps.Clone(c.values), slices.Clone(c.files), nil
	next.bundleDir, next.bundleParts = dir, nil
	l := &loader{Config: &next, invalid: map[string]invalidValue{}}
	for _, part := range []string{PoliciesPart, AgentsPart, ModulesPart, DataPart, SettingsPart} {
		if exists(filepath.Join(dir, part)) {
			next.bundleParts = append(next.bundleParts, part)
		}
	}
	for part, key := range map[string]Key{AgentsPart: LibDir, DataPart: DataDir} {
		if slices.Contains(next.bundleParts, part) {
			path := filepath.Join(dir, part)
			next.values[key.Name()] = value{key: c.keys.exact[key.Name()], items: []string{path}, source: path}
		}
	}
	if slices.Contains(next.bundleParts, SettingsPart) {
		l.dropOwnFragments()
		for _, path := range l.fragments(filepath.Join(dir, SettingsPart)) {
			l.readFromBundle(path)
		}
	}
	// An invalid value is refused even if this node does not use it, because another node may.
	inOrder := func(a, b invalidValue) int { return a.position - b.position }
	for _, v := range slices.SortedFunc(maps.Values(l.invalid), inOrder) {
		l.fail(v.err)
	}
	if len(l.problems) > 0 {
		return nil, &InvalidError{Problems: l.problems}
	}
	next.warnings = append(slices.Clone(c.warnings), next.warnings...)
	return &next, nil
}

// dropOwnFragments undoes what the node's own server.cfg.d says of the keys that a bundle may set.
func (l *loader) dropOwnFragments() {
	prefix := l.file + ".d" + string(filepath.Separator)
	for name, v := range l.values {
		if v.key == nil || !v.key.InBundle || !strings.HasPrefix(v.source, prefix) {
			continue
		}
		if earlier, found := l.beforeFragments[name]; found {
			l.values[name] = earlier
		} else {
			delete(l.values, name)
		}
	}
}

// readFromBundle applies a file of a bundle, if it has only keys that a bundle may set.
func (l *loader) readFromBundle(path string) {
	lines, _ := ReadLines(path) // The read below reports the error.
	for _, line := range lines {
		if err := l.checkInBundle(line.Key); err != nil {
			l.fail(fmt.Errorf("%s:%d: %w", path, line.Number, err))
		}
	}
	l.read(path, "")
}

func (l *loader) checkInBundle(typed string) error {
	switch k, name := l.keys.find(typed); {
	case k == nil:
		return errors.New("unknown key " + name + l.spellingHint(name))
	case k.InBundle:
		return nil
	default:
		return fmt.Errorf("a bundle may not set %s; set it in the node's own server.cfg", name)
	}
}

// inBundles lets a bundle set each of the keys that is not retired.
func inBundles(keys []declaration) []declaration {
	for i := range keys {
		keys[i].InBundle = keys[i].Retired == ""
	}
	return keys
}
