package puppet

import (
	"path"
	"path/filepath"
	"strings"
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

// equalFold reports whether two references differ at most in letter case.
func (r reference) equalFold(other reference) bool {
	return r.kind == other.kind && strings.EqualFold(r.name, other.name)
}

// namevar returns the parameter that says what a resource of that type acts on.
func namevar(kind string) string {
	switch kind {
	case "file", "tidy":
		return "path"
	case "exec":
		return "command"
	}
	return "name"
}
