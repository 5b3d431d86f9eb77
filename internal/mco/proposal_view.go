package mco

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/wire/protocol"
)

const proposalTime = "2006-01-02 15:04:05 MST"

// describeProposal returns all that a proposal would run, with nothing shortened. The result is ASCII,
// and no text of the proposer's can start a line. The calls come after the reason and the comments, so
// that they are what stays on the screen.
func describeProposal(p *client.Proposal, width int) string {
	var rows [][2]string
	add := func(label string, lines ...string) {
		if text := strings.Join(lines, "\n"); text != "" {
			rows = append(rows, [2]string{label, text})
		}
	}
	names := func(nodes []string) string {
		const labelWidth = len("Collective: ")
		return count(len(nodes), "node") + "\n" + wrapNames(nodes, "", width-labelWidth)
	}
	add("Proposal", p.ID)
	add("Proposer", noted(p.Proposer, p.Key))
	add("Reason", printable.ASCII(p.Reason))
	add("Proposed", p.Created.Format(proposalTime))
	add("Expires", p.Expires.Format(proposalTime))
	add("State", proposalState(p))
	add("Decisions", describeDecisions(p.Decisions)...)
	add("Jobs", p.Jobs...)
	add("Collective", p.Collective)
	if p.Lock != "" {
		add("Lock", printable.ASCII(p.Lock))
	}
	if book := p.Playbook; book != nil {
		add("Playbook", printable.ASCII(book.Path))
		add("Digest", printable.ASCII(book.Digest))
		add("With", assignments(book.Inputs, "=")...)
		if len(book.Nodes) > 0 {
			add("Only on", printable.ASCII(strings.Join(book.Nodes, " ")))
		}
	}
	for i, call := range p.Calls {
		if len(p.Calls) > 1 || call.Step != "" {
			add("Call", fmt.Sprintf("%d of %d, for the step %s", i+1, len(p.Calls), printable.ASCII(call.Step)))
		}
		add("Action", call.Agent+" "+call.Action)
		add("Inputs", describeProposedInputs(call)...)
		if call.File != nil {
			add("File", fmt.Sprintf("sha256 %s (%d bytes)", call.File.SHA256, call.File.Size),
				"To check your own copy: --compare PATH")
		}
		if b := call.Bundle; b != nil {
			add("Bundle", fmt.Sprintf("serial %d, sha256 %s", b.Serial, b.SHA256),
				"To read its changes: mco bundle diff --proposal "+p.ID)
		}
		add("Nodes", names(call.Nodes))
		if b := call.Bundle; b != nil {
			add("Also for", describeBundleFilter(b.Filter))
		}
		if p.Playbook == nil {
			add("Limits", describeLimits(call.Limits))
		}
	}
	return labelled(rows)
}

// assignments returns a line for each name, with its value after a separator.
func assignments(values map[string]string, separator string) (lines []string) {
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

func describeProposedInputs(call client.ProposedCall) []string {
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
		assignments(texts, "="), assignments(others, " is the JSON "), assignments(call.Secrets, " is the secret "))
	for _, name := range call.Hidden {
		lines = append(lines, inputName(name)+" is HIDDEN: the proposal has only its digest")
	}
	return lines
}

// describeBundleFilter says which nodes take a proposed bundle although the proposal does not name them.
func describeBundleFilter(spec filter.Spec) string {
	if spec.IsZero() {
		return "EVERY OTHER NODE of the collective, now or when it connects"
	}
	encoded, _ := json.Marshal(spec) // Lists of text always encode.
	return "every other node, now or when it connects, that matches " + printable.ASCII(string(encoded))
}

func describeLimits(l client.ProposalLimits) string {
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

func describeDecisions(decisions []client.Decision) (lines []string) {
	for _, d := range decisions {
		line := d.Verdict.Past() + " by " + d.By
		switch {
		case d.Unverified != "":
			line = "NOT VERIFIED: " + line + ": " + printable.ASCII(d.Unverified)
		case d.Comment != "":
			line += " at " + d.At.Format(proposalTime) + ": " + printable.ASCII(d.Comment)
		default:
			line += " at " + d.At.Format(proposalTime)
		}
		lines = append(lines, line)
	}
	return lines
}

// proposalState returns a text such as "open, 1 approval, 2 jobs". It counts only verified decisions.
func proposalState(p *client.Proposal) string {
	approvers, rejecters := map[string]bool{}, map[string]bool{}
	for _, d := range p.Decisions {
		if d.Verdict == protocol.Approve && d.Unverified == "" && d.Key != p.Key {
			approvers[d.Key] = true
		}
		if d.Verdict == protocol.Reject && d.Unverified == "" {
			rejecters[d.Key] = true
		}
	}
	state := string(p.State) + ", " + count(len(approvers), "approval")
	if len(rejecters) > 0 && p.State != client.ProposalRejected {
		state += ", " + count(len(rejecters), "rejection")
	}
	if len(p.Jobs) > 0 {
		state += ", " + count(len(p.Jobs), "job")
	}
	return state
}

func proposedAction(p *client.Proposal) string {
	switch {
	case p.Playbook != nil:
		return "playbook " + shortText(printable.ASCII(p.Playbook.Path), 40)
	case len(p.Calls) > 1:
		return count(len(p.Calls), "call")
	}
	return p.Calls[0].Agent + " " + p.Calls[0].Action
}

// proposedNodes returns the nodes of all of a proposal's calls, sorted.
func proposedNodes(p *client.Proposal) (nodes []string) {
	for _, call := range p.Calls {
		nodes = append(nodes, call.Nodes...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
