package mco

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
)

// These limits bound the memory that aggregates use, whatever the nodes reply.
const (
	maxAggregates     = 32
	maxDistinctValues = 1000
	maxValueLength    = 120
	otherValues       = "(other values)"
)

// An aggregate summarizes one output across all replies, with the function that the action's schema
// names.
type aggregate struct {
	function, output, label string
	names                   map[string]string // The labels that boolean_summary uses for true and false.

	counts         map[string]int
	n              int
	sum, low, high float64
}

func newAggregates(action agents.Action) (all []*aggregate) {
	for _, declared := range action.Aggregate[:min(len(action.Aggregate), maxAggregates)] {
		g := &aggregate{
			function: declared.Function,
			output:   declared.Output(),
			counts:   map[string]int{},
			low:      math.Inf(1),
			high:     math.Inf(-1),
		}
		g.label = printable.Line(cmp.Or(action.Output[g.output].DisplayAs, g.output))
		if len(declared.Args) > 1 {
			_ = json.Unmarshal(declared.Args[1], &g.names) // If there are no valid labels, the values are shown.
		}
		all = append(all, g)
	}
	return all
}

func addToAggregates(all []*aggregate, r client.Result) {
	if len(all) == 0 || r.Outcome != client.OK && r.Outcome != client.Failed {
		return
	}
	outputs := decode[map[string]json.RawMessage](r)
	for _, g := range all {
		value := outputs[g.output]
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			items = []json.RawMessage{value}
		}
		for _, item := range items {
			if len(item) > 0 {
				g.add(item)
			}
		}
	}
}

func (g *aggregate) add(value json.RawMessage) {
	text := string(value)
	_ = json.Unmarshal(value, &text) // A value that is not a string stays as JSON.
	switch g.function {
	case "sum", "average", "chart":
		if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) {
			g.n++
			g.sum += number
			g.low = min(g.low, number)
			g.high = max(g.high, number)
		}
	default:
		text = fmt.Sprintf("%.*s", maxValueLength, cmp.Or(g.names[text], text))
		if g.counts[text] == 0 && len(g.counts) >= maxDistinctValues {
			text = otherValues
		}
		g.counts[text]++
	}
}

func (g *aggregate) text(out *stream) string {
	number := func(n float64) string { return strconv.FormatFloat(math.Round(n*1000)/1000, 'f', -1, 64) }
	switch {
	case g.n > 0 && g.function == "sum":
		return fmt.Sprintf("%s %s\n", out.paint(bold, "Sum of "+g.label+":"), number(g.sum))
	case g.n > 0:
		label := out.paint(bold, "Average of "+g.label+":")
		return fmt.Sprintf("%s %s (from %s to %s)\n", label, number(g.sum/float64(g.n)), number(g.low), number(g.high))
	case len(g.counts) == 0:
		return ""
	}
	values := slices.SortedFunc(maps.Keys(g.counts), func(a, b string) int {
		return cmp.Or(g.counts[b]-g.counts[a], strings.Compare(a, b))
	})
	most, width := g.counts[values[0]], 0
	for _, value := range values {
		width = min(40, max(width, table.Width(printable.Line(value))))
	}
	var b strings.Builder
	b.WriteString(out.paint(bold, "Summary of "+g.label+":") + "\n")
	for _, value := range values {
		fmt.Fprintf(&b, "    %s = %d", table.PadLeft(printable.Line(value), width), g.counts[value])
		if out.terminal && len(values) > 1 {
			padding := 2 + len(strconv.Itoa(most)) - len(strconv.Itoa(g.counts[value]))
			b.WriteString(strings.Repeat(" ", padding) + out.paint(cyan, bar(g.counts[value], most, 20)))
		}
		b.WriteString("\n")
	}
	return b.String()
}
