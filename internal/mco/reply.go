package mco

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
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
		if text := calltext.Value(outputs[name]); text != "" || !sparse {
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

// visibleValue is [calltext.Value], but shows null and empty text.
func visibleValue(value json.RawMessage) string {
	if text := calltext.Value(value); text != "" {
		return text
	}
	if isNull(value) {
		return "null"
	}
	return `""`
}
