package layers

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"example.org/muster/facts"
)

const stackFile = "stack.cfg"

// defaultStack applies to a directory without a stack file. Facter 3 and later
// give the domain only below "networking".
const defaultStack = `common
common/{{ facts.kernel }}
domains/{{ facts.domain or facts.networking.domain }}
domains/{{ facts.domain or facts.networking.domain }}/{{ facts.kernel }}
nodes/{{ identity }}
`

// An entry is one line of a stack file.
type entry struct {
	line  int
	text  string
	parts []part
	// namesFiles is false for a line that stands for NAME.yaml and NAME/*.yaml.
	namesFiles bool
}

// A part of an entry is a piece of a glob, or else the names in one {{ }}.
type part struct {
	glob  string
	names []string
}

// nodeInfo holds the values that a stack's templates can use.
type nodeInfo struct {
	identity string
	facts    facts.Set
}

func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", stackFile, e.line, fmt.Sprintf(format, args...))
}

// parseStack reads one path from each line, bare or as an item of a YAML list.
func parseStack(text string) ([]entry, error) {
	var entries []entry
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r", "\n"), "\n") {
		line, _, _ = strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
		line = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "- "))
		if len(line) > 1 && (line[0] == '"' || line[0] == '\'') && line[len(line)-1] == line[0] {
			line = line[1 : len(line)-1]
		}
		if line == "" || line == "---" || line == "..." {
			continue
		}
		e := entry{line: i + 1, text: line}
		if err := e.parse(); err != nil {
			return nil, e.errorf("%v", err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (e *entry) parse() error {
	rest := strings.TrimSuffix(strings.TrimPrefix(strings.ReplaceAll(e.text, `\`, "/"), "./"), "/")
	var shape string // The path with a letter for each {{ }}.
	for {
		glob, after, more := strings.Cut(rest, "{{")
		if _, err := path.Match(glob, ""); err != nil || strings.Contains(glob, "**") {
			return errors.New("a pattern may use *, ? and [a-z], each within one name")
		}
		e.parts, shape = append(e.parts, part{glob: strings.ReplaceAll(glob, "[!", "[^")}), shape+glob
		if !more {
			break
		}
		expression, after, closed := strings.Cut(after, "}}")
		if !closed {
			return errors.New("{{ is not closed")
		}
		names, err := parseNames(expression)
		if err != nil {
			return err
		}
		e.parts, shape, rest = append(e.parts, part{names: names}), shape+"x", after
	}
	switch {
	case strings.ContainsAny(shape, "{}"):
		return errors.New("the only templates are {{ identity }} and {{ facts.NAME }}")
	case !fs.ValidPath(shape) || shape == "." || strings.Contains(shape, ":"):
		return errors.New("a line is one path below the data directory, with no \"..\" and no colon")
	}
	e.namesFiles = strings.ContainsAny(path.Base(shape), "*?[") || hasLayerExtension(shape)
	return nil
}

// parseNames reads "NAME or NAME ...".
func parseNames(expression string) ([]string, error) {
	var names []string
	for name := range strings.SplitSeq(expression, " or ") {
		name = strings.TrimSpace(name)
		fact, isFact := strings.CutPrefix(name, "facts.")
		if name != "identity" && (!isFact || fact == "" || strings.ContainsAny(fact, " |[('\"")) {
			return nil, fmt.Errorf("%q is neither identity nor facts.NAME", name)
		}
		names = append(names, name)
	}
	return names, nil
}

// render returns the entry's glob for a node, or "" if the node lacks a fact that the
// entry needs. A substituted value is escaped so that it cannot act as a pattern, and
// it is refused if it could lead to another directory.
func (e entry) render(node nodeInfo) (string, error) {
	var pattern strings.Builder
	for _, p := range e.parts {
		pattern.WriteString(p.glob)
		if p.names == nil {
			continue
		}
		name, value := node.first(p.names)
		switch text := value.String(); {
		case text == "":
			return "", nil
		case value.Kind() == facts.List || value.Kind() == facts.Map:
			return "", e.errorf("%s is a list or a map, so it cannot be part of a path", name)
		case text == "." || text == ".." || strings.ContainsAny(text, `/\`) ||
			strings.ContainsFunc(text, unicode.IsControl):
			return "", e.errorf("%s is %.80q, which cannot be part of a file's name", name, text)
		default:
			pattern.WriteString(strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`).Replace(text))
		}
	}
	return pattern.String(), nil
}

// first returns the first of the names that has a value.
func (s nodeInfo) first(names []string) (string, facts.Value) {
	for _, name := range names {
		value := facts.NewText(s.identity)
		if fact, ok := strings.CutPrefix(name, "facts."); ok {
			value, _ = s.facts.Lookup(fact)
		}
		if value.String() != "" {
			return name, value
		}
	}
	return "", facts.Value{}
}
