package mco

import (
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

func jobHeading(j *client.Job) string { return callHeading(j.JobSummary, j.CallDetails) }

// callHeading describes a job, or the run of a playbook whose record was dropped.
func callHeading(j client.JobSummary, d client.CallDetails) string {
	kind, targets := "Job", count(j.Targets, "node")+" in "+d.Collective
	if j.State != "" {
		kind, targets = "Run", count(j.Targets, "node")
	}
	var rows [][2]string
	add := func(label string, lines ...string) {
		if text := strings.Join(lines, "\n"); text != "" {
			rows = append(rows, [2]string{label, text})
		}
	}
	add(kind, printable.Line(j.ID))
	add("Caller", printable.Line(j.Caller))
	add("Started", j.Started.Format(time.DateTime+" MST"))
	add("Action", printable.Line(j.Agent+" "+j.Action))
	add("Targets", targets)
	add("Run", d.Run)
	add("Filter", calltext.FilterFlags(d.Filter, printable.Line)...)
	add("Inputs", calltext.InputLines(d)...)
	add("Reason", printable.Line(j.Reason))
	add("Proposal", d.Proposal)
	add("Approved by", strings.Join(calltext.Approvers(d), ", "))
	add("Cancelled by", printable.Line(j.CancelledBy))
	return labelled(rows)
}
