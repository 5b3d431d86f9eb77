// Package calltext words past and proposed calls, for the commands and the console alike.
package calltext

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/wire/protocol"
)

// Line describes a call by its inputs, filter, reason and approvers. The marks come first, so that
// no input can pose as one, or push one off the screen.
func Line(e client.HistoryEntry, whole bool) string {
	var parts []string
	if e.Unverified != "" {
		parts = append(parts, "(unverified)")
	}
	if e.Poll {
		parts = append(parts, "(poll)")
	}
	if approvers := Approvers(e.CallDetails); len(approvers) > 0 {
		parts = append(parts, "(approved by "+strings.Join(approvers, ", ")+")")
	}
	word := func(text string) string { return quotedWord(text, whole) }
	inputs := maps.Clone(e.Inputs)
	if b := e.PushedBundle(); b != nil {
		parts = append(parts, fmt.Sprintf("serial %d, sha256 %.12s", b.Serial, b.SHA256))
		delete(inputs, "header")
		delete(inputs, "signature")
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		parts = append(parts, word(name)+"="+word(inputText(inputs[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Secrets)) {
		parts = append(parts, "--secret "+word(name+"="+e.Secrets[name]))
	}
	for _, name := range e.Sensitive {
		parts = append(parts, word(name)+"=(sensitive)")
	}
	filters := FilterFlags(e.Filter, word)
	if most := 6; len(filters) > most && !whole {
		filters = append(filters[:most], fmt.Sprintf("(%d more)", len(filters)-most))
	}
	parts = append(parts, filters...)
	if e.Reason != "" {
		parts = append(parts, "--reason "+word(e.Reason))
	}
	return strings.Join(parts, " ")
}

// FilterFlags returns the flags that give a filter, sorted. word formats each flag's value.
func FilterFlags(spec filter.Spec, word func(string) string) (flags []string) {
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

// Approvers names those who approved a call, and marks the approvals that do not verify.
func Approvers(d client.CallDetails) []string {
	names := slices.Clone(d.Approvers)
	for _, name := range d.UnverifiedApprovers {
		names = append(names, name+" (unverified)")
	}
	return names
}

// States says what stopped a job or a run, if anything did.
func States(j client.JobSummary) (texts []string) {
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
