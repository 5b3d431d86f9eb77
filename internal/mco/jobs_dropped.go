package mco

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

// droppedEntry returns the history's entry for an id that has no record. If there is none, or
// recordErr says something else, it returns recordErr.
func (a *app) droppedEntry(ctx context.Context, id string, recordErr error) (*client.HistoryEntry, error) {
	if !client.IsNotFound(recordErr) {
		return nil, recordErr
	}
	e, err := a.client.HistoryEntry(ctx, id)
	if errors.Is(err, client.ErrNoHistory) {
		return nil, recordErr
	}
	return e, err
}

// explainDropped returns recordErr, unless the record is missing because it was dropped.
func (a *app) explainDropped(ctx context.Context, id string, recordErr error) error {
	e, _ := a.droppedEntry(ctx, id, recordErr)
	if e == nil {
		return recordErr
	}
	return fmt.Errorf("the broker has dropped the record of job %[1]s; `mco jobs show %.12[1]s` gives its call and outcomes",
		printable.Line(e.ID))
}

// showDropped is mco jobs show for a job or run that only the history has. It never exits 0, because
// only a node's signature can make an outcome ok.
func (a *app) showDropped(e *client.HistoryEntry, flags *outputFlags) error {
	if flags.where.isSet() {
		return errors.New("--where tests outputs, and the broker has dropped those of this job")
	}
	if flags.table.isSet() && e.State != "" {
		return usageError(errTableOfRun)
	}
	if err := flags.checkTable(e.Agent, e.Action, nil); err != nil {
		return err
	}
	a.warn("the outputs were dropped, with the nodes' signatures, so the outcomes are the broker's word")
	if e.Unverified != "" {
		a.warn("the caller's signature does not verify: " + e.Unverified)
	}
	var err error
	switch {
	case flags.machine() && e.State != "":
		entries := a.jsonWriter(flags)
		entries.add(e)
		err = entries.close()
	case flags.machine():
		out := a.report(flags, view{}, agents.Action{}, e.Targets)
		out.call = newShownCall(e.JobSummary, e.CallDetails, true)
		for _, r := range e.Results() {
			out.result(r)
		}
		err = out.finish(client.Summary{})
	default:
		_, err = fmt.Fprint(a.stdout, a.droppedText(e, flags.onlyErrors))
	}
	if err != nil {
		return err
	}
	return exit(exitFailed)
}

func (a *app) droppedText(e *client.HistoryEntry, onlyErrors bool) string {
	outcomes := func(e *client.HistoryEntry) string {
		isLeftOut := func(r client.Result) bool { return onlyErrors && r.Outcome == client.OK }
		return notOK(a.stdout, slices.DeleteFunc(e.Results(), isLeftOut))
	}
	var text strings.Builder
	text.WriteString(callHeading(e.JobSummary, e.CallDetails) + "\n" + outcomes(e))
	for _, step := range e.Steps {
		title := fmt.Sprintf("%.12s  %s %s  %s", step.ID, step.Agent, step.Action, calltext.Line(step, a.verbose))
		text.WriteString(a.stdout.paint(bold, printable.Line(title)) + "\n" + indented(outcomes(&step), "  "))
	}
	return text.String() + "\n" + a.jobOutcomes(e.JobSummary) + "\n"
}

// A shownCall describes a job's call in the JSON entries of its results.
type shownCall struct {
	encoded json.RawMessage
}

func newShownCall(j client.JobSummary, d client.CallDetails, dropped bool) shownCall {
	encoded, _ := json.Marshal(struct { // The inputs were decoded from JSON.
		client.JobSummary
		client.CallDetails
		OutputsDropped bool `json:"outputs_dropped,omitempty"`
	}{j, d, dropped})
	return shownCall{encoded}
}

// next returns the call for the next entry. A large one is only in the first.
func (c *shownCall) next() json.RawMessage {
	const mostRepeated = 4 << 10
	encoded := c.encoded
	if len(encoded) > mostRepeated {
		c.encoded = nil
	}
	return encoded
}
