package mco

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// A view prints a call's results for a person. Every field may be left out. It is
// not used under --json or --jsonl, and under --only-errors it sees only what is not ok.
type view struct {
	// start gives the action's description, and the value of --display.
	start func(action agents.Action, display string)
	// result is given every target's outcome. It need not print the targets that
	// gave no reply: the account that follows names all that are not ok.
	result func(client.Result)
	// output, if set, makes nodes send their live output.
	output func(client.Output)
	// finish comes after the last result, and before the account.
	finish func(client.Summary)
	// noAggregates leaves out the action's summaries, and noTotals the line of counts.
	noAggregates, noTotals bool
}

// A report prints results, as JSON or through a view, and then the account.
type report struct {
	*app
	flags   *outputFlags
	view    view
	showJob bool

	bar     *progress
	seen    int64
	entries *jsonWriter // Nil for a person.
	sums    []*aggregate
	held    []client.Result // For --sort.
}

// report starts the printing of total results of an action. Pass each to result,
// then call finish, or abandon if there will be none.
func (a *app) report(f *outputFlags, v view, action agents.Action, total int) *report {
	r := &report{app: a, flags: f, view: v}
	if !f.noProgress && !f.onlyErrors {
		r.bar = a.progress(int64(total), nil)
	}
	if f.machine() {
		r.view, r.entries = view{}, a.jsonWriter(f)
		return r
	}
	if !v.noAggregates && !f.onlyErrors {
		r.sums = newAggregates(action)
	}
	if v.start != nil {
		v.start(action, f.display)
	}
	return r
}

func (r *report) result(result client.Result) {
	r.seen++
	r.bar.set(r.seen)
	addToAggregates(r.sums, result)
	switch {
	case r.flags.onlyErrors && (result.Outcome == client.OK || result.Unmatched):
	case r.flags.sort:
		r.held = append(r.held, result)
	default:
		r.print(result)
	}
}

func (r *report) print(result client.Result) {
	if r.entries != nil {
		r.entries.add(result)
	} else if r.view.result != nil {
		r.view.result(result)
	}
}

// detached prints the id of a job whose results are still to come.
func (r *report) detached(plan *client.Plan, pending map[string]bool) {
	r.bar.end()
	switch {
	case r.flags.onlyErrors:
	case r.entries == nil:
		fmt.Fprintln(r.stdout, plan.ID)
		if r.stderr.terminal && !r.quiet {
			fmt.Fprintf(r.stderr, "Sent to %s. Follow it with: mco jobs watch %s\n", count(len(pending), "node"), plan.ID)
		}
	default:
		for _, node := range slices.Sorted(maps.Keys(pending)) {
			r.entries.add(struct {
				client.Result
				Job string `json:"job"`
			}{client.Result{
				Agent: plan.Schema.Metadata.Name, Action: plan.Action.Name, Sender: node, Outcome: client.Silent,
				Status: agents.OtherError, Message: "detached: sent, and not waited for", Data: json.RawMessage("{}"),
			}, plan.ID})
		}
	}
}

func (r *report) abandon() {
	r.bar.end()
	if r.entries != nil {
		_ = r.entries.close() // The call's own error is the one to tell.
	}
}

// finish prints the account. Its error is a failure to write; the exit code is the summary's.
func (r *report) finish(s client.Summary) error {
	r.bar.end()
	slices.SortFunc(r.held, func(a, b client.Result) int { return strings.Compare(a.Sender, b.Sender) })
	for _, result := range r.held {
		r.print(result)
	}
	if r.entries != nil {
		if s.Stopped != "" {
			r.warn("stopped early: " + s.Stopped)
		}
		return r.entries.close()
	}
	if r.flags.onlyErrors && s.ExitCode() == 0 {
		return nil
	}
	if r.view.finish != nil {
		r.view.finish(s)
	}
	var parts []string
	for _, sum := range r.sums {
		if text := sum.text(r.stdout); text != "" {
			parts = append(parts, text)
		}
	}
	if !r.view.noTotals {
		parts = append(parts, r.totals(s))
	}
	if len(s.NotOK) > 0 {
		parts = append(parts, r.notOK(s.NotOK))
	}
	if len(parts) == 0 {
		return nil
	}
	return r.paragraph(strings.Join(parts, "\n"))
}

// paragraph prints text, after a blank line unless it is the first output.
func (a *app) paragraph(text string) error {
	if a.stdout.used() {
		text = "\n" + text
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}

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
	if s.Stopped != "" {
		text += r.stdout.paint(red, "Stopped early: ") + printable.Line(s.Stopped) + "\n"
	}
	if r.showJob {
		text += r.stdout.paint(faint, "Job "+s.ID) + "\n"
	}
	return text
}

// outcomeOrder puts what most needs attention last, where the eye ends up.
func outcomeOrder() []client.Outcome {
	return []client.Outcome{client.OK, client.Queued, client.Skipped, client.Down, client.Silent, client.Denied, client.Failed}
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

// notOK names every node, under its outcome and the first line of its reason.
func (a *app) notOK(results []client.Result) string {
	type cause struct {
		outcome client.Outcome
		reason  string
	}
	nodes := map[cause][]string{}
	for _, r := range results {
		reason, _, _ := strings.Cut(strings.TrimSpace(r.Message), "\n")
		nodes[cause{r.Outcome, reason}] = append(nodes[cause{r.Outcome, reason}], r.Sender)
	}
	var b strings.Builder
	for _, c := range slices.SortedFunc(maps.Keys(nodes), func(x, y cause) int {
		return cmp.Or(slices.Index(outcomeOrder(), x.outcome)-slices.Index(outcomeOrder(), y.outcome), strings.Compare(nodes[x][0], nodes[y][0]))
	}) {
		fmt.Fprintf(&b, "%s: %s\n%s", a.stdout.paint(outcomeStyle(c.outcome), string(c.outcome)), printable.Line(c.reason), wrapNames(nodes[c], "    ", a.stdout.width()))
	}
	return b.String()
}

func elapsed(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	case d < time.Minute:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// printBlock is [app.paragraph] for views. It ignores a write error, because printing the summary
// fails in the same way and reports it.
func (a *app) printBlock(text string) { _ = a.paragraph(text) }
