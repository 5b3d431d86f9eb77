package puppet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
)

// manifest declares one resource. Every value is a literal, so nothing that a
// caller writes is evaluated.
func manifest(ref reference, properties agents.Inputs) (string, error) {
	var b strings.Builder
	fmt.Fprintf(&b, "%s { %s:\n", ref.kind, quote(ref.name))
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		switch {
		case name == "" || name[0] < 'a' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			return "", fmt.Errorf("%q is not the name of a property", name)
		case name == namevar(ref.kind):
			// The resource would act on something other than the name that was checked.
			return "", fmt.Errorf("give the %s of a %s resource as its name", name, ref.kind)
		}
		value, err := literal(properties[name])
		if err != nil {
			return "", fmt.Errorf("the property %s %w", name, err)
		}
		fmt.Fprintf(&b, "  %s => %s,\n", name, value)
	}
	return b.String() + "}\n", nil
}

func literal(value json.RawMessage) (string, error) {
	var text string
	var items []json.RawMessage
	value = bytes.TrimSpace(value)
	switch {
	case string(value) == "null":
		return "undef", nil
	case json.Unmarshal(value, &text) == nil:
		return quote(text), nil
	case json.Unmarshal(value, &items) == nil:
		literals := make([]string, len(items))
		for i, item := range items {
			var err error
			literals[i], err = literal(item)
			if err != nil {
				return "", err
			}
		}
		return "[" + strings.Join(literals, ", ") + "]", nil
	case !json.Valid(value) || value[0] == '{':
		return "", errors.New("must be text, a number, a boolean or a list of them")
	}
	return string(value), nil // Puppet writes numbers and booleans as JSON does.
}

// quote writes a single-quoted string, in which Puppet knows only these two escapes.
func quote(s string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'" }
