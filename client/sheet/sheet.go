// Package sheet puts nodes' facts, or a call's replies, in a table that can be sorted and written
// as CSV. Start with [OfNodes] or [NewReplies].
package sheet

import (
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/facts"
)

// A Table has one row for each node.
type Table struct {
	// Columns holds the headings, which are distinct. The first is NodeColumn.
	Columns []string
	// Each row has a cell for each column. A null cell has no value, which differs from empty text.
	// Text comes from nodes, and is not escaped for display.
	Rows [][]facts.Value
}

// The headings of the columns that hold neither facts nor outputs.
const (
	NodeColumn    = "node"
	StateColumn   = "state"
	SinceColumn   = "since"
	ProblemColumn = "problem"
	OutcomeColumn = "outcome"
	MessageColumn = "message"
)

// OfNodes returns a table with the columns node, state, since, one for each of the facts, and
// problem. A fact that is named like one of the others is headed "facts.NAME". If no facts are
// given, the columns version and collectives take their place.
func OfNodes(nodes []client.InventoryNode, paths []string) *Table {
	first := []string{NodeColumn, StateColumn, SinceColumn}
	t := &Table{Columns: headings(first, paths, ProblemColumn, "facts.")}
	if len(paths) == 0 {
		t.Columns = slices.Insert(t.Columns, len(first), "version", "collectives")
	}
	for _, n := range nodes {
		state, since := "down", ""
		if n.Connected {
			state = "up"
		}
		if !n.Since.IsZero() {
			since = n.Since.UTC().Format(time.RFC3339)
		}
		row := make([]facts.Value, 0, len(t.Columns))
		row = append(row, facts.NewText(n.Identity), facts.NewText(state), textOrNull(since))
		row = appendValues(row, n.Facts, paths)
		if len(paths) == 0 {
			row = append(row, textOrNull(n.Version), textOrNull(strings.Join(n.Collectives, ",")))
		}
		t.Rows = append(t.Rows, append(row, textOrNull(n.Problem)))
	}
	return t
}

// headings returns the headings of the chosen paths, between the table's own. A path that has the
// name of one of those gets a prefix.
func headings(first, paths []string, last, prefix string) []string {
	columns := slices.Clone(first)
	for _, path := range paths {
		heading := path
		for slices.Contains(columns, heading) || heading == last || heading != path && slices.Contains(paths, heading) {
			heading = prefix + heading
		}
		columns = append(columns, heading)
	}
	return append(columns, last)
}

func appendValues(row []facts.Value, from facts.Set, paths []string) []facts.Value {
	for _, path := range paths {
		value, _ := from.Lookup(path)
		row = append(row, value)
	}
	return row
}

func textOrNull(text string) facts.Value {
	if text == "" {
		return facts.Value{}
	}
	return facts.NewText(text)
}
