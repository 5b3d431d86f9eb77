package mco

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/wire/protocol"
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
	var inputs []string
	for name, value := range d.Inputs {
		inputs = append(inputs, printable.Line(name)+"="+valueText(value))
	}
	for name, reference := range d.Secrets {
		inputs = append(inputs, printable.Line(name+" from "+reference))
	}
	for _, name := range d.Sensitive {
		inputs = append(inputs, printable.Line(name)+" (sensitive, not stored)")
	}
	slices.Sort(inputs)
	add(kind, printable.Line(j.ID))
	add("Caller", printable.Line(j.Caller))
	add("Started", j.Started.Format(time.DateTime+" MST"))
	add("Action", printable.Line(j.Agent+" "+j.Action))
	add("Targets", targets)
	add("Run", d.Run)
	add("Filter", filterFlags(d.Filter, printable.Line)...)
	add("Inputs", inputs...)
	add("Reason", printable.Line(j.Reason))
	add("Proposal", d.Proposal)
	add("Approved by", strings.Join(approverNames(d), ", "))
	add("Cancelled by", printable.Line(j.CancelledBy))
	return labelled(rows)
}

// filterFlags returns the flags that give a filter, sorted. word formats each flag's value.
func filterFlags(spec filter.Spec, word func(string) string) (flags []string) {
	for flag, items := range map[string][]string{
		"-F": spec.Facts, "-C": spec.Classes, "-A": spec.Agents, "-I": spec.Identities, "-W": spec.With, "-S": spec.Select,
	} {
		for _, item := range items {
			flags = append(flags, flag+" "+word(item))
		}
	}
	slices.Sort(flags)
	return flags
}

func approverNames(d client.CallDetails) []string {
	names := slices.Clone(d.Approvers)
	for _, name := range d.UnverifiedApprovers {
		names = append(names, name+" (unverified)")
	}
	return names
}

// jobStates says what stopped a job or a run, if anything did.
func jobStates(j client.JobSummary) (texts []string) {
	if j.State != "" && j.State != protocol.RunFinished {
		texts = append(texts, printable.Line(string(j.State)))
	}
	if j.CancelledBy != "" {
		texts = append(texts, "cancelled by "+printable.Line(j.CancelledBy))
	}
	return texts
}

// inputText returns a string's text, or the JSON of any other value.
func inputText(value json.RawMessage) string {
	var text *string
	if json.Unmarshal(value, &text) != nil || text == nil {
		return string(value)
	}
	return *text
}

// quotedWord returns text as one word of a line, in single quotes unless it is plain. It cuts a long
// text short, unless whole is set.
func quotedWord(text string, whole bool) string {
	const longest = 100
	cut := ""
	if len(text) > longest && !whole {
		text, cut = strings.ToValidUTF8(text[:longest], ""), "…"
	}
	isSpecial := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("'\"\\`$&;|<>()*?", r) }
	if text == "" || strings.ContainsFunc(text, isSpecial) {
		text = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return text + cut
}
