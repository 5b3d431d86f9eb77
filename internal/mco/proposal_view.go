package mco

import (
	"fmt"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
)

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
	add("Proposed", p.Created.Format(calltext.TimeLayout))
	add("Expires", p.Expires.Format(calltext.TimeLayout))
	add("State", calltext.ProposalState(p))
	add("Decisions", calltext.Decisions(p.Decisions)...)
	add("Jobs", p.Jobs...)
	add("Collective", p.Collective)
	if p.Lock != "" {
		add("Lock", printable.ASCII(p.Lock))
	}
	if book := p.Playbook; book != nil {
		add("Playbook", printable.ASCII(book.Path))
		add("Digest", printable.ASCII(book.Digest))
		add("With", calltext.Assignments(book.Inputs, "=")...)
		if len(book.Nodes) > 0 {
			add("Only on", printable.ASCII(strings.Join(book.Nodes, " ")))
		}
	}
	for i, call := range p.Calls {
		if len(p.Calls) > 1 || call.Step != "" {
			add("Call", fmt.Sprintf("%d of %d, for the step %s", i+1, len(p.Calls), printable.ASCII(call.Step)))
		}
		add("Action", call.Agent+" "+call.Action)
		add("Inputs", calltext.ProposedInputs(call)...)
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
			add("Also for", calltext.BundleFilter(b.Filter))
		}
		if p.Playbook == nil {
			add("Limits", calltext.Limits(call.Limits))
		}
	}
	return labelled(rows)
}
