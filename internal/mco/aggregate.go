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
	"sync"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/rubyformat"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/legacy/ruby"
)

// These limits bound the memory that aggregates use, whatever the nodes reply.
const (
	maxAggregates     = 32
	maxDistinctValues = 1000
	maxValueLength    = 120
	otherValues       = "(other values)"
)

// An aggregateSet holds an action's aggregates. It is safe for concurrent use, and its zero value
// has none.
type aggregateSet struct {
	mu       sync.Mutex
	all      []*aggregate
	site     siteAggregates
	hasReply bool
}

// An aggregate summarizes one output across all replies, with the function that the action's schema
// names.
type aggregate struct {
	function, output, label string
	names                   map[string]string  // The labels that boolean_summary uses for true and false.
	format                  *rubyformat.Format // Nil if the schema gives none, or formatErr is set.
	formatErr               error

	counts         map[string]int
	n              int
	sum, low, high float64
	hasFraction    bool // A number was not written as an integer.
	site           ruby.Summary
}

func (a *app) newAggregates(action agents.Action) *aggregateSet {
	set := &aggregateSet{site: siteAggregates{cfg: a.cfg, action: action.Name}}
	for _, declared := range action.Aggregate[:min(len(action.Aggregate), maxAggregates)] {
		g := &aggregate{
			function: strings.ToLower(declared.Function),
			output:   declared.Output(),
			counts:   map[string]int{},
			low:      math.Inf(1),
			high:     math.Inf(-1),
		}
		g.label = printable.Line(cmp.Or(action.Output[g.output].DisplayAs, g.output))
		var options json.RawMessage
		if len(declared.Args) > 1 {
			options = declared.Args[1]
			g.readOptions(options)
		}
		if !g.isNumeric() && !g.isCount() {
			set.site.want(g, options)
		}
		set.all = append(set.all, g)
	}
	return set
}

func (g *aggregate) readOptions(options json.RawMessage) {
	var texts map[string]string
	_ = json.Unmarshal(options, &texts) // An option that is not text is left empty.
	if format := texts["format"]; format != "" {
		g.format, g.formatErr = rubyformat.Parse(format)
	}
	delete(texts, "format")
	g.names = texts
}

func (g *aggregate) isNumeric() bool {
	return g.function == "sum" || g.function == "average" || g.function == "chart"
}

func (g *aggregate) isCount() bool { return g.function == "summary" || g.function == "boolean_summary" }

func (s *aggregateSet) add(r client.Result) {
	if len(s.all) == 0 || r.Outcome != client.OK && r.Outcome != client.Failed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasReply = true
	s.site.add(r)
	outputs := decode[map[string]json.RawMessage](r)
	for _, g := range s.all {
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

// texts returns the text of each aggregate that has one. It starts Ruby for a site's own aggregates
// only if the call has ended.
func (s *aggregateSet) texts(out *stream, hasEnded bool) (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasReply {
		return nil
	}
	if hasEnded {
		s.site.run()
	}
	for _, g := range s.all {
		if text := g.text(out); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (g *aggregate) add(value json.RawMessage) {
	text := string(value)
	_ = json.Unmarshal(value, &text) // A value that is not a string stays as JSON.
	switch {
	case g.isNumeric():
		if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) {
			g.n++
			g.sum += number
			g.low = min(g.low, number)
			g.high = max(g.high, number)
			g.hasFraction = g.hasFraction || strings.ContainsAny(text, ".eE")
		}
	case g.isCount():
		text = fmt.Sprintf("%.*s", maxValueLength, cmp.Or(g.names[text], text))
		if g.counts[text] == 0 && len(g.counts) >= maxDistinctValues {
			text = otherValues
		}
		g.counts[text]++
	}
}

func (g *aggregate) text(out *stream) string {
	heading := out.paint(bold, "Summary of "+g.label+":") + "\n"
	switch {
	case g.site.Error != "":
		note := fmt.Sprintf("The aggregate %.64q was not computed: %s", g.function, g.site.Error)
		return heading + indented(printable.Line(note), "    ")
	case !g.isNumeric() && !g.isCount():
		return heading + indented(printable.Text(cmp.Or(g.site.Text, "(empty)")), "    ")
	case g.n == 0 && len(g.counts) == 0:
		return ""
	}
	err := g.formatErr
	if g.format != nil {
		var lines string
		if lines, err = g.formatted(); err == nil {
			return heading + indented(lines, "    ")
		}
	}
	var text string
	if g.isNumeric() {
		text = g.numberText(out)
	} else {
		text = heading + g.countsText(out)
	}
	if err != nil {
		text += fmt.Sprintf("    (The schema's format was not used: %s.)\n", printable.Line(err.Error()))
	}
	return text
}

// formatted applies the schema's format to the number, or to each value and its count.
func (g *aggregate) formatted() (string, error) {
	if g.isNumeric() {
		n := g.sum
		if g.function != "sum" {
			n /= float64(g.n)
		}
		value := rubyformat.Float(n)
		if !g.hasFraction && n == math.Trunc(n) {
			value = rubyformat.Integer(n)
		}
		text, err := g.format.Apply(value)
		return printable.Text(text), err
	}
	var lines strings.Builder
	for _, value := range g.byCount() {
		line, err := g.format.Apply(rubyformat.Text(printable.Line(value)), rubyformat.Integer(float64(g.counts[value])))
		if err != nil {
			return "", err
		}
		lines.WriteString(printable.Text(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return lines.String(), nil
}

func (g *aggregate) numberText(out *stream) string {
	if g.function == "sum" {
		return fmt.Sprintf("%s %s\n", out.paint(bold, "Sum of "+g.label+":"), rounded(g.sum))
	}
	label := out.paint(bold, "Average of "+g.label+":")
	return fmt.Sprintf("%s %s (from %s to %s)\n", label, rounded(g.sum/float64(g.n)), rounded(g.low), rounded(g.high))
}

// rounded writes a number to three decimals or, if it is below 1, to three significant digits.
func rounded(n float64) string {
	size, style := math.Abs(n), byte('f')
	if size < 1 {
		style = 'g'
	}
	text := strconv.FormatFloat(n, style, 3, 64)
	if size > 0 && size < 1e-12 {
		return text
	}
	n, _ = strconv.ParseFloat(text, 64) // It reads all that FormatFloat writes.
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// byCount returns the values that were counted, the most common first.
func (g *aggregate) byCount() []string {
	return slices.SortedFunc(maps.Keys(g.counts), func(a, b string) int {
		return cmp.Or(g.counts[b]-g.counts[a], strings.Compare(a, b))
	})
}

func (g *aggregate) countsText(out *stream) string {
	values := g.byCount()
	most, width := g.counts[values[0]], 0
	for _, value := range values {
		width = min(40, max(width, table.Width(printable.Line(value))))
	}
	var b strings.Builder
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
