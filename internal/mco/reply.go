package mco

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// replied reports whether a result came from the node, and was not made up for a node that gave
// none.
func replied(r client.Result) bool {
	return r.Outcome == client.OK || r.Outcome == client.Failed || r.Outcome == client.Denied
}

// decode returns a reply's data as T. A node can reply with anything, so fields that do not fit are
// left at their zero values.
func decode[T any](r client.Result) T {
	var data T
	_ = json.Unmarshal(r.Data, &data)
	return data
}

// outputsText formats and escapes a reply's outputs, under their display names. If sparse is set,
// it leaves out null and empty outputs.
func outputsText(action agents.Action, r client.Result, sparse bool) string {
	const maxLabelLength = 40
	outputs := decode[map[string]json.RawMessage](r)
	var rows [][2]string
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if text := valueText(outputs[name]); text != "" || !sparse {
			label := fmt.Sprintf("%.*s", maxLabelLength, cmp.Or(action.Output[name].DisplayAs, name))
			rows = append(rows, [2]string{printable.Line(label), text})
		}
	}
	if r.TrueSize > 0 {
		rows = append(rows, [2]string{"Cut off", fmt.Sprintf("the whole reply had %d bytes", r.TrueSize)})
	}
	return labelled(rows)
}

// textOutput returns a describer that prints one string output of a reply.
func textOutput(name string) describer {
	return func(r client.Result) string { return decode[map[string]string](r)[name] }
}

// describeChange says what an ok reply changed: "no change", the text done, or under --noop "would"
// and the verb. It returns "" for a reply that does not say.
func describeChange(r client.Result, noop bool, done, verb string) string {
	changed := decode[struct{ Changed *bool }](r).Changed
	switch {
	case r.Outcome != client.OK || changed == nil:
		return ""
	case !*changed:
		return "no change"
	case noop:
		return "would " + verb
	}
	return done
}

// A describer returns the text to print for one reply. The view escapes that text.
type describer func(client.Result) string

const notSet = "(not set)"

// isNull reports whether a value is JSON's null, or missing.
func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// visibleValue is valueText, but shows null and empty text.
func visibleValue(value json.RawMessage) string {
	if text := valueText(value); text != "" {
		return text
	}
	if isNull(value) {
		return "null"
	}
	return `""`
}

// valueText formats and escapes a JSON value for a person. A string loses its quotes, null is
// empty, and a long list or map takes several lines.
func valueText(value json.RawMessage) string {
	var text string
	if len(value) == 0 || json.Unmarshal(value, &text) == nil {
		return printable.Text(strings.ReplaceAll(text, "\r\n", "\n"))
	}
	const maxOneLine = 72
	var b bytes.Buffer
	if json.Compact(&b, value) != nil {
		return printable.Line(string(value))
	}
	// Indenting multiplies a value's size by its depth, and a node chooses both. The number of opening
	// brackets is an upper bound on the depth.
	const maxSizeTimesDepth = 256 << 20
	maxDepth := bytes.Count(value, []byte("[")) + bytes.Count(value, []byte("{"))
	if b.Len() > maxOneLine && b.Len()*min(b.Len(), maxDepth) < maxSizeTimesDepth {
		b.Reset()
		_ = json.Indent(&b, value, "", "  ") // Compact has shown that the value is valid.
	}
	return printable.Text(b.String())
}
