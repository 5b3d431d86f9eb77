package mco

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
)

// A nameLayout pads a node's name at the start of its line. longest is the width of the longest name.
type nameLayout func(name string, longest int) string

// Scripts cut these lines at spaces and colons, so the layouts are those of MCollective's commands.
func nameOnRight(name string, longest int) string { return table.PadLeft(name, longest+3) }
func nameOnLeft(name string, _ int) string        { return table.PadRight(name, 40) }

// statusLines returns v for a terminal. Otherwise it returns a view that prints "NODE: STATE" for
// each node that replied, sorted by node, so that a script can search for both on one line. state
// is given only ok replies, and under --verbose the text of v replaces it.
func (a *app) statusLines(v view, layout nameLayout, state describer) view {
	if a.stdout.terminal {
		return v
	}
	if a.verbose {
		state = func(r client.Result) string { return strings.Join(strings.Fields(v.describe(r)), " ") }
	}
	var display string
	states := map[string]string{}
	longest := 0
	v.start = func(_ agents.Action, asked string) { display = cmp.Or(asked, "all") }
	v.result = func(r client.Result) {
		if !replied(r) || !shows(display, r) {
			return
		}
		text, _, _ := strings.Cut(strings.TrimSpace(r.Message), "\n")
		if r.Outcome == client.OK {
			text = state(r)
		}
		states[r.Sender] = printable.Line(strings.TrimSpace(text))
		longest = max(longest, table.Width(r.Sender))
	}
	v.finish = func(client.Summary) {
		for _, node := range slices.Sorted(maps.Keys(states)) {
			fmt.Fprintf(a.stdout, "%s: %s\n", layout(node, longest), states[node])
		}
	}
	return v
}
