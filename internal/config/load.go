package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/base/suggest"
)

// Options says which configuration to load.
type Options struct {
	Role Role
	// File takes the main file's place, and leaves the user's own file out.
	File string
	// Getenv reads the environment; nil means os.Getenv.
	Getenv func(string) string
	// Dirs are the directories to look in without a File; nil means SystemDirs, and
	// for a client UserDir before them.
	Dirs []string
	// Overrides win over files and environment. Their paths start at the
	// configuration directory.
	Overrides map[string]string
}

// Load reads the role's files. Its error is a *NotFoundError if there are none,
// and otherwise lists every problem, each with its file and line. An invalid value is a
// problem only if the role uses its key, and nothing overrides it.
func Load(o Options) (*Config, error) {
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	if o.Dirs == nil {
		o.Dirs = SystemDirs()
		if own := UserDir(o.Getenv); o.Role == Client && own != "" {
			o.Dirs = slices.Insert(o.Dirs, 0, own)
		}
	}
	home := homeDir(o.Getenv)
	main, user, err := locate(o, home)
	if err != nil {
		return nil, err
	}

	l := newLoader(o.Role, filepath.Dir(cmp.Or(main, user)))
	l.home, l.file = home, main
	if main != "" {
		l.readIfPresent(filepath.Join(l.dir, "common.cfg"))
		l.readIfPresent(main)
		if o.Role == Node {
			for _, path := range l.fragments(filepath.Join(l.dir, "plugin.d")) {
				l.read(path, "plugin."+strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))+".")
			}
		}
		own := l.fragments(main + ".d")
		if len(own) > 0 {
			l.beforeFragments = maps.Clone(l.values)
		}
		for _, path := range own {
			l.read(path, "")
		}
	}
	if user != "" {
		if !slices.Contains(l.files, main) {
			l.file = user
		}
		l.readIfPresent(user)
	}
	l.applyEnvironment(o.Getenv)
	return l.finish(o.Overrides)
}

// Of makes a configuration from settings alone, as if they were in a file in dir.
func Of(role Role, dir string, settings map[string]string) (*Config, error) {
	l := newLoader(role, dir)
	l.file = filepath.Join(dir, role.mainFile())
	return l.finish(settings)
}

type loader struct {
	*Config
	problems []error
	// invalid holds the invalid values that nothing has overridden, by key. rejected
	// counts all invalid values.
	invalid  map[string]invalidValue
	rejected int
}

func newLoader(role Role, dir string) *loader {
	return &loader{
		Config:  &Config{keys: declared(), role: role, dir: dir, values: map[string]value{}},
		invalid: map[string]invalidValue{},
	}
}

func (l *loader) fail(err error) {
	if err != nil && len(l.problems) < maxProblems {
		l.problems = append(l.problems, err)
	}
}

func (l *loader) warn(source, format string, args ...any) {
	if len(l.warnings) < 4*maxProblems {
		l.warnings = append(l.warnings, source+": "+fmt.Sprintf(format, args...))
	}
}

func (l *loader) fragments(dir string) []string {
	paths, err := fragments(dir)
	l.fail(err)
	return paths
}

func (l *loader) readIfPresent(path string) {
	if exists(path) && !slices.Contains(l.files, path) {
		l.read(path, "")
	}
}

// read applies a file. The keys of a plugin's own file get a prefix, and need
// not be declared.
func (l *loader) read(path, prefix string) {
	lines, err := ReadLines(path)
	l.fail(err)
	l.files = append(l.files, path)
	for _, line := range lines {
		source := path + ":" + strconv.Itoa(line.Number)
		k, name := l.keys.find(prefix + line.Key)
		text := line.Value
		switch at := commentAt(text); {
		case k == nil && prefix == "":
			l.warnUnknown(source, name)
			fallthrough
		case k == nil || k.Secret:
			// Any character may be part of a password, so quotes and comments are not removed.
			if k != nil && (at > 0 || unquote(text) != text) {
				l.warn(source,
					"%s is taken as written, with its quotes or what follows #; a comment needs a line of its own",
					name)
			}
		default:
			if at >= 0 {
				text = strings.TrimSpace(text[:at])
			}
			if k.Key.kind() != kindCommand {
				text = unquote(text)
			}
		}
		l.set(k, name, text, source, filepath.Dir(path))
	}
}

func (l *loader) warnUnknown(source, name string) {
	if len(l.warnings) >= 4*maxProblems {
		return
	}
	hint := l.spellingHint(name)
	if parts := strings.SplitN(name, ".", 3); hint == "" && len(parts) == 3 && parts[0] == "plugin" {
		hint = fmt.Sprintf("; if it is an external agent's, it belongs in plugin.d/%s.cfg", parts[1])
	}
	l.warn(source, "unknown key %s%s", name, hint)
}

func (l *loader) spellingHint(name string) string { return suggest.KeyHint(name, l.keys.near(name)) }

// set validates and stores one value, whose relative paths start at base.
func (l *loader) set(k *declaration, name, text, source, base string) {
	if k == nil || !k.Accumulates || text == "" {
		l.override(name, source)
	}
	if k == nil || k.Retired != "" && k.Unless == nil || isReference(k, text) {
		l.values[name] = value{key: k, items: kindText.split(text), source: source}
		return
	}
	if k.Key.kind() == kindChoice {
		text = strings.ToLower(text)
	}
	items := k.Key.kind().split(text)
	optional := k.Default == "" && (k.Key.kind() == kindText || k.Key.kind() == kindCommand || k.Key.kind() == kindPath)
	if len(items) == 0 && !k.Key.kind().isList() && !optional {
		l.reject(k, name, fmt.Errorf("%s: %s has no value; give one, or remove the line", source, name))
		return
	}
	for i, item := range items {
		if err := k.validate(item); err != nil {
			shown := fmt.Sprintf("%.80q", item)
			if k.Secret {
				shown = "the value"
			}
			l.reject(k, name, fmt.Errorf("%s: %s: %s %w", source, name, shown, err))
			return
		}
		if k.Key.kind().holdsPath(item) {
			items[i] = l.absolute(item, base)
		}
	}
	if k.Accumulates && len(items) > 0 {
		items = append(l.values[name].items, items...)
	}
	l.values[name] = value{key: k, items: items, source: source}
}

func (l *loader) applyEnvironment(getenv func(string) string) {
	apply := func(k *declaration, name, variable string) {
		if text := getenv(variable); text != "" && k.usedBy(l.roles()) {
			here, _ := os.Getwd()
			l.set(k, name, text, "$"+variable, here)
		}
	}
	for _, k := range l.keys.all {
		if k.Env == "" {
			continue
		}
		pool, rest, inPool := strings.Cut(k.Key.Name(), ".N.")
		if !inPool {
			apply(k, k.Key.Name(), k.Env)
			continue
		}
		for _, member := range Pool(pool).Members(l.Config) {
			number := strings.TrimPrefix(string(member), pool+".")
			apply(k, string(member)+"."+rest, strings.ReplaceAll(k.Env, "{N}", number))
		}
	}
}

func (l *loader) finish(overrides map[string]string) (*Config, error) {
	for _, typed := range slices.Sorted(maps.Keys(overrides)) {
		k, name := l.keys.find(typed)
		l.set(k, name, overrides[typed], "given", l.dir)
	}
	for _, name := range slices.Sorted(maps.Keys(l.values)) {
		v := l.values[name]
		if k := v.key; k != nil && k.Retired != "" && (k.Unless == nil || !k.Unless(l.Config)) {
			l.warn(v.source, "%s has no effect: %s", name, k.Retired)
		}
	}
	l.reportInvalid()
	// A refused value would make these checks report its absence as well.
	if len(l.problems) == 0 {
		l.checkCollectives()
		l.checkPools()
	}
	if len(l.problems) > 0 {
		return nil, &InvalidError{l.problems, l.warnings}
	}
	return l.Config, nil
}

func (l *loader) checkCollectives() {
	if l.role == Broker {
		return
	}
	main, all := MainCollective.Get(l.Config), Collectives.Get(l.Config)
	switch {
	case len(all) == 0:
		l.fail(fmt.Errorf("%s: collectives has no value; give one, or remove the line", l.Source(Collectives)))
	case !slices.Contains(all, main):
		l.fail(fmt.Errorf("%s: main_collective %q is not among the collectives (%s)", l.Source(MainCollective), main,
			strings.Join(all, ", ")))
	}
}

func (l *loader) checkPools() {
	for _, f := range l.keys.families {
		pool, isPool := strings.CutSuffix(f.key.Key.Name(), ".N.host")
		if !isPool || !f.key.usedBy(l.roles()) || !f.key.When(l.Config) {
			continue
		}
		members := Pool(pool).Members(l.Config)
		for _, member := range members {
			if !l.IsSet(member.Host()) {
				other := string(member) // It may be a whole key, as in "pool.1 = name".
				if below := slices.Sorted(maps.Keys(l.Sub(other))); len(below) > 0 {
					other += "." + below[0]
				}
				l.fail(fmt.Errorf("%s: %s.host is missing", l.source(other), member))
			}
		}
		if size := Pool(pool).size(); size.Get(l.Config) > len(members) {
			l.fail(fmt.Errorf("%s: %s is %d, but %d of those hosts are given", l.Source(size), size, size.Get(l.Config),
				len(members)))
		}
	}
}

// An InvalidError lists all that is wrong with a configuration.
type InvalidError struct {
	Problems []error
	// Warnings may explain the problems: a mistyped key is a missing one.
	Warnings []string
}

func (e *InvalidError) Error() string {
	text := errors.Join(e.Problems...).Error()
	for _, w := range e.Warnings {
		text += "\nwarning: " + w
	}
	return text
}

// Unwrap returns the problems.
func (e *InvalidError) Unwrap() []error { return e.Problems }
