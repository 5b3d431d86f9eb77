package config

import (
	"maps"
	"slices"
)

// An invalidValue is a value that failed validation. It is never stored, so no key can
// return it. Whether it stops the program is known only once every file has been merged.
type invalidValue struct {
	key      *declaration
	name     string
	err      error
	position int
}

// reject records an invalid value, which takes the place of the key's earlier value.
func (l *loader) reject(k *declaration, name string, err error) {
	delete(l.values, name)
	l.rejected++
	l.invalid[name] = invalidValue{key: k, name: name, err: err, position: l.rejected}
}

// override turns the key's invalid value, if it has one, into a warning.
func (l *loader) override(name, source string) {
	earlier, found := l.invalid[name]
	if !found {
		return
	}
	delete(l.invalid, name)
	if earlier.key.usedBy(l.roles()) {
		l.warn(earlier.err.Error(), "it is ignored, because %s overrides it", source)
	}
}

// reportInvalid fails on each invalid value that the program uses. It warns of one that
// a change of another setting would bring into use, and leaves those of other roles to
// the programs that read them.
func (l *loader) reportInvalid() {
	inOrder := func(a, b invalidValue) int { return a.position - b.position }
	for _, v := range slices.SortedFunc(maps.Values(l.invalid), inOrder) {
		switch {
		case l.uses(v.key, v.name):
			l.fail(v.err)
		case v.key.usedBy(l.roles()):
			l.warn(v.err.Error(), "it is ignored, because this configuration does not use the key")
		}
	}
}
