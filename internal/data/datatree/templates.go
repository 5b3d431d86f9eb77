package datatree

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// hasTemplate reports whether text has one of Jinja's expressions, statements or comments.
func hasTemplate(text string) bool {
	return slices.ContainsFunc([][2]string{{"{{", "}}"}, {"{%", "%}"}, {"{#", "#}"}}, func(pair [2]string) bool {
		_, rest, opened := strings.Cut(text, pair[0])
		return opened && strings.Contains(rest, pair[1])
	})
}

// CheckTemplates returns an error if the result of [Node.Find] depends on text that Salt would have
// rendered as Jinja. That is a template in the value, or one where the path ends in a miss. name
// formats a path for the message.
func (n *Node) CheckTemplates(path []string, name func([]string) string) error {
	depth := 0
	for depth < len(path) && n.child(path[depth]) != nil {
		n = n.child(path[depth])
		depth++
	}
	source, at := n.template, slices.Clone(path[:depth])
	if depth == len(path) {
		source, at = n.firstTemplate(at)
	}
	if source == "" {
		return nil
	}
	return fmt.Errorf("%s: %s has a Jinja template, but layers are not rendered; "+
		"write the result instead, or put !!str before text that is meant as it stands",
		source, cmp.Or(name(at), "a top-level key"))
}

// firstTemplate returns the source and path of the first template at or below n, or "".
func (n *Node) firstTemplate(path []string) (source string, at []string) {
	if n.template != "" {
		return n.template, path
	}
	for i, item := range n.Items {
		if source, at := item.firstTemplate(append(path, strconv.Itoa(i))); source != "" {
			return source, at
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.Fields)) {
		if source, at := n.Fields[key].firstTemplate(append(path, key)); source != "" {
			return source, at
		}
	}
	return "", nil
}
