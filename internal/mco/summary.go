package mco

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

func (r *report) totals(s client.Summary) string {
	answered := s.Counts[client.OK] + s.Counts[client.Failed] + s.Counts[client.Denied]
	text := fmt.Sprintf("Finished processing %d / %d hosts", answered, s.Targets)
	if s.Elapsed > 0 {
		text += " in " + elapsed(s.Elapsed)
	}
	counts := r.counts(s.Counts)
	if s.Pending > 0 {
		counts = append(counts, fmt.Sprintf("%d running", s.Pending))
	}
	text += ": " + strings.Join(counts, ", ") + "\n"
	if r.flags.where.isSet() {
		text += fmt.Sprintf("--where matched %d of %s\n", r.where.matched, count(s.Targets, "target"))
	}
	if s.Stopped != "" {
		text += r.stdout.paint(red, "Stopped early: ") + printable.Line(s.Stopped) + "\n"
	}
	if r.showJob {
		text += r.stdout.paint(faint, "Job "+s.ID) + "\n"
	}
	return text
}

// outcomeOrder returns the order in which outcomes are printed. The most serious come last, where
// they stay on the screen.
func outcomeOrder() []client.Outcome {
	order := calltext.WorstFirst()
	slices.Reverse(order)
	return order
}

// counts returns texts such as "3 ok" and "1 down".
func (a *app) counts(counts map[client.Outcome]int) (texts []string) {
	for _, outcome := range outcomeOrder() {
		if n := counts[outcome]; n > 0 {
			texts = append(texts, a.stdout.paint(outcomeStyle(outcome), fmt.Sprintf("%d %s", n, outcome)))
		}
	}
	return texts
}

func outcomeStyle(outcome client.Outcome) style {
	switch outcome {
	case client.OK:
		return green
	case client.Failed, client.Denied, client.Silent:
		return red
	}
	return yellow
}

// notOK lists the nodes of these results, grouped by outcome and by the first line of the message.
func notOK(out *stream, results []client.Result) string {
	type cause struct {
		outcome client.Outcome
		reason  string
	}
	nodes := map[cause][]string{}
	for _, r := range results {
		reason, _, _ := strings.Cut(strings.TrimSpace(r.Message), "\n")
		key := cause{r.Outcome, reason}
		nodes[key] = append(nodes[key], r.Sender)
	}
	causes := slices.SortedFunc(maps.Keys(nodes), func(x, y cause) int {
		byOutcome := slices.Index(outcomeOrder(), x.outcome) - slices.Index(outcomeOrder(), y.outcome)
		return cmp.Or(byOutcome, strings.Compare(nodes[x][0], nodes[y][0]))
	})
	var b strings.Builder
	for _, c := range causes {
		outcome := out.paint(outcomeStyle(c.outcome), string(c.outcome))
		fmt.Fprintf(&b, "%s: %s\n%s", outcome, printable.Line(c.reason), wrapNames(nodes[c], "    ", out.width()))
	}
	return b.String()
}
