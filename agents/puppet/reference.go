package puppet

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/textfile"
)

// newReference normalizes a resource's name as Puppet does, so that a caller cannot
// avoid a rule for /etc/motd by writing /etc//motd.
func newReference(kind, name string) reference {
	r := reference{strings.ToLower(kind), name}
	if r.kind == "file" && name != "" {
		r.name = path.Clean(filepath.ToSlash(name))
	}
	return r
}

// A reference names a resource. Its type is in lower case.
type reference struct{ kind, name string }

func parseReference(text string) (reference, bool) {
	kind, name, _ := strings.Cut(strings.TrimSpace(text), "[")
	name, closed := strings.CutSuffix(name, "]")
	return newReference(kind, name), closed && kind != ""
}

// displayType returns the type as a manifest refers to it: Apache::Vhost.
func (r reference) displayType() string {
	parts := strings.Split(r.kind, "::")
	for i, part := range parts {
		if part != "" {
			parts[i] = strings.ToUpper(part[:1]) + part[1:]
		}
	}
	return strings.Join(parts, "::")
}

func (r reference) String() string { return r.displayType() + "[" + r.name + "]" }

// managed returns the resources of the last catalog.
func (l *layout) managed() (map[reference]bool, error) {
	text, err := textfile.Read(l.resources)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	refs := map[reference]bool{}
	for line := range strings.Lines(string(text)) {
		if ref, ok := parseReference(line); ok {
			refs[ref] = true
		}
	}
	return refs, err
}
