package calltext

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/wire/protocol"
)

// TimeLayout is the layout of a proposal's times.
const TimeLayout = "2006-01-02 15:04:05 MST"

// Assignments returns a line for each name, with its value after a separator.
func Assignments(values map[string]string, separator string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, inputName(name)+separator+printable.ASCII(values[name]))
	}
	return lines
}

// inputName quotes a name that could be read as a name and a value.
func inputName(name string) string {
	if protocol.ValidName(name) {
		return name
	}
	return strings.ReplaceAll(strconv.QuoteToASCII(name), " ", `\x20`)
}

// ProposedInputs returns a line of ASCII for each input of a call, with nothing shortened.
func ProposedInputs(call client.ProposedCall) []string {
	texts, others := map[string]string{}, map[string]string{}
	for name, value := range call.Inputs {
		var text string
		if len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil {
			texts[name] = text
		} else {
			others[name] = string(value)
		}
	}
	lines := slices.Concat(
		Assignments(texts, "="), Assignments(others, " is the JSON "), Assignments(call.Secrets, " is the secret "))
	for _, name := range call.Hidden {
		lines = append(lines, inputName(name)+" is HIDDEN: the proposal has only its digest")
	}
	return lines
}

// BundleFilter says which nodes take a proposed bundle although the proposal does not name them.
func BundleFilter(spec filter.Spec) string {
	if spec.IsZero() {
		return "EVERY OTHER NODE of the collective, now or when it connects"
	}
	encoded, _ := json.Marshal(spec) // Lists of text always encode.
	return "every other node, now or when it connects, that matches " + printable.ASCII(string(encoded))
}

// Limits describes how a call is rolled out, by the flags that ask for that.
func Limits(l client.ProposalLimits) string {
	var flags []string
	for _, flag := range [][2]string{
		{"--canary", strconv.Itoa(l.Canary)}, {"--batch-by", l.BatchBy}, {"--batch", l.Batch},
		{"--batch-sleep", l.BatchSleep.String()}, {"--concurrency", strconv.Itoa(l.Concurrency)},
	} {
		if !slices.Contains([]string{"", "0", "0s"}, flag[1]) {
			flags = append(flags, flag[0], printable.ASCII(flag[1]))
		}
	}
	if len(flags) == 0 {
		flags = append(flags, "all nodes at once")
	}
	if l.MaxFailures != "" {
		flags = append(flags, "--max-failures", printable.ASCII(l.MaxFailures))
	}
	if l.Timeout != 0 {
		flags = append(flags, "--timeout", printable.ASCII(l.Timeout.String()))
	}
	return strings.Join(flags, " ")
}

// Decisions returns a line for each decision.
func Decisions(decisions []client.Decision) (lines []string) {
	for _, d := range decisions {
		line := d.Verdict.Past() + " by " + d.By
		switch {
		case d.Unverified != "":
			line = "NOT VERIFIED: " + line + ": " + printable.ASCII(d.Unverified)
		case d.Comment != "":
			line += " at " + d.At.Format(TimeLayout) + ": " + printable.ASCII(d.Comment)
		default:
			line += " at " + d.At.Format(TimeLayout)
		}
		lines = append(lines, line)
	}
	return lines
}

// ProposalState returns a text such as "open, 1 approval, 2 jobs". It counts only verified decisions.
func ProposalState(p *client.Proposal) string {
	approvers, rejecters := map[string]bool{}, map[string]bool{}
	for _, d := range p.Decisions {
		if d.Verdict == protocol.Approve && d.Unverified == "" && d.Key != p.Key {
			approvers[d.Key] = true
		}
		if d.Verdict == protocol.Reject && d.Unverified == "" {
			rejecters[d.Key] = true
		}
	}
	state := string(p.State) + ", " + Count(len(approvers), "approval")
	if len(rejecters) > 0 && p.State != client.ProposalRejected {
		state += ", " + Count(len(rejecters), "rejection")
	}
	if len(p.Jobs) > 0 {
		state += ", " + Count(len(p.Jobs), "job")
	}
	return state
}

// ProposedAction names a proposal's action or playbook.
func ProposedAction(p *client.Proposal) string {
	switch {
	case p.Playbook != nil:
		return "playbook " + Short(printable.ASCII(p.Playbook.Path), 40)
	case len(p.Calls) > 1:
		return Count(len(p.Calls), "call")
	}
	return p.Calls[0].Agent + " " + p.Calls[0].Action
}

// ProposedNodes returns the nodes of all of a proposal's calls, sorted.
func ProposedNodes(p *client.Proposal) (nodes []string) {
	for _, call := range p.Calls {
		nodes = append(nodes, call.Nodes...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Short cuts ASCII text to a width, and marks the cut.
func Short(text string, width int) string {
	if len(text) > width {
		return text[:width-3] + "..."
	}
	return text
}
