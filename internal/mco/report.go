package mco

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/client/sheet"
)

// A report prints results, as JSON, as a table or through a view. For a person it ends with a
// summary: the aggregates, the totals and the nodes that are not ok.
type report struct {
	*app
	flags   *outputFlags
	view    view
	showJob bool
	call    shownCall // It is set for a stored job.

	bar        *progress
	waits      waitList
	seen       int64
	where      whereTally
	entries    *jsonWriter    // Nil unless the output is JSON.
	rows       *sheet.Replies // Nil unless the output is a table or CSV.
	aggregates *aggregateSet
	held       []client.Result // The results that --sort prints at the end.
}

// report starts printing the results of an action that has total targets. Pass each result to
// result. Then call finish, or abandon if the call failed and has no summary.
func (a *app) report(f *outputFlags, v view, action agents.Action, total int) *report {
	r := &report{app: a, flags: f, view: v, aggregates: &aggregateSet{}}
	if !f.noProgress && !f.onlyErrors {
		label := func(done int64) string { return fmt.Sprintf("%d / %d%s", done, total, &r.waits) }
		r.bar = a.progress(int64(total), label)
	}
	if f.table.isSet() {
		r.view, r.rows = view{complete: v.complete}, sheet.NewReplies(f.table.columns)
		return r
	}
	if f.machine() {
		r.view, r.entries = view{complete: v.complete}, a.jsonWriter(f)
		return r
	}
	if !v.noAggregates && !f.onlyErrors {
		r.aggregates = a.newAggregates(action)
	}
	if v.start != nil {
		v.start(action, f.display)
	}
	return r
}

func (r *report) result(result client.Result) {
	r.seen++
	r.bar.set(r.seen)
	r.waits.set(result.Sender, "")
	r.aggregates.add(result)
	switch {
	case !r.passesWhere(result):
	case r.flags.onlyErrors && (result.Outcome == client.OK || result.Unmatched):
	case r.flags.sort || r.view.complete != nil:
		r.held = append(r.held, result)
	default:
		r.print(result)
	}
}

func (r *report) print(result client.Result) {
	switch {
	case r.rows != nil:
		r.rows.Add(result)
	case r.entries != nil:
		r.entries.add(struct {
			client.Result
			Call json.RawMessage `json:"call,omitempty"`
		}{result, r.call.next()})
	case r.view.result != nil:
		r.view.result(result)
	}
}

// detached prints the id of a job whose results mco does not wait for.
func (r *report) detached(plan *client.Plan, pending map[string]bool) {
	r.bar.end()
	switch {
	case r.flags.onlyErrors:
	case r.entries == nil:
		fmt.Fprintln(r.stdout, plan.ID)
		if r.stderr.terminal && !r.quiet && len(pending) > 0 && r.cfg.LegacyConnector() == "" {
			fmt.Fprintf(r.stderr, "Sent to %s. Follow it with: mco jobs watch %s\n", count(len(pending), "node"), plan.ID)
		}
	default:
		r.running(plan.ID, plan.Schema.Metadata.Name, plan.Action.Name, pending)
	}
}

// running adds a JSON entry or a row for each of a job's targets that has no result yet.
func (r *report) running(job, agent, action string, pending map[string]bool) {
	if !r.flags.machine() || r.flags.onlyErrors || r.flags.where.isSet() {
		return
	}
	for _, node := range slices.Sorted(maps.Keys(pending)) {
		result := client.Result{
			Agent: agent, Action: action, Sender: node, Outcome: client.Running,
			Status: agents.OtherError, Message: "no result yet", Data: json.RawMessage("{}"),
		}
		if r.rows != nil {
			r.rows.Add(result)
			continue
		}
		r.entries.add(struct {
			client.Result
			Job  string          `json:"job"`
			Call json.RawMessage `json:"call,omitempty"`
		}{result, job, r.call.next()})
	}
}

// abandon ends the output without a summary, and leaves any JSON document valid.
func (r *report) abandon() {
	r.bar.end()
	if r.entries != nil {
		_ = r.entries.close() // The caller reports the call's error, which matters more.
	}
}

// finish prints the summary. It returns only errors from writing; the exit code comes from s.
func (r *report) finish(s client.Summary) error {
	defer r.explainNeeds(s)
	r.bar.end()
	slices.SortFunc(r.held, func(a, b client.Result) int { return strings.Compare(a.Sender, b.Sender) })
	if r.view.complete != nil {
		r.view.complete(r.held)
	}
	for _, result := range r.held {
		r.print(result)
	}
	if r.rows != nil {
		return r.finishTable(s)
	}
	if r.entries != nil {
		if s.Stopped != "" {
			r.warn("stopped early: " + s.Stopped)
		}
		r.warnOfHidden()
		return r.entries.close()
	}
	if r.flags.onlyErrors && s.ExitCode() == 0 {
		return nil
	}
	if r.view.finish != nil {
		r.view.finish(s)
	}
	parts := r.aggregates.texts(r.stdout, true)
	if !r.view.noTotals {
		parts = append(parts, r.totals(s))
	}
	if len(s.NotOK) > 0 {
		parts = append(parts, notOK(r.stdout, s.NotOK))
	}
	if len(parts) == 0 {
		return nil
	}
	return r.paragraph(strings.Join(parts, "\n"))
}
