package puppettask

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/base/taskname"
)

// alias reads a type alias. That of Stdlib::IP::Address is in stdlib/types/ip/address.pp.
func (l *loader) alias(name string) (*puppettype.Type, error) {
	key := strings.ToLower(name)
	parts := strings.Split(key, "::")
	known, seen := l.aliases[key]
	switch {
	case known != nil:
		return known, nil
	case seen:
		return nil, fmt.Errorf("%s refers to itself, which is not supported", name)
	case slices.ContainsFunc(parts, func(part string) bool { return !taskname.ValidPart(part) }):
		return nil, fmt.Errorf("there is no type %.64s", name)
	case l.dirs[parts[0]] == "":
		return nil, fmt.Errorf("%s needs the module %s, which is missing", name, parts[0])
	}
	path := filepath.Join(l.dirs[parts[0]], "types", filepath.Join(parts[1:]...)) + ".pp"
	text, err := l.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no type %s, which would be in %s", name, path)
	}
	if err != nil {
		return nil, err
	}
	heading := regexp.MustCompile(`(?im)^\s*type\s+` + key + `\s*=`).FindIndex(text)
	if heading == nil {
		return nil, fmt.Errorf("%s does not define %s", path, name)
	}
	l.aliases[key] = nil
	t, err := puppettype.Parse(string(text[heading[1]:]), l.alias)
	if err != nil {
		delete(l.aliases, key)
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	l.aliases[key] = t
	return t, nil
}
