package mco

import (
	"fmt"

	"example.org/muster/client"
)

// explainHowToGoOn follows the summary of a rollout that stopped early.
func (a *app) explainHowToGoOn(s client.Summary) {
	if s.Stopped == "" {
		return
	}
	if a.underProposal != "" {
		fmt.Fprintf(a.stderr, "To go on with the nodes that have not run it: mco approvals run %s\n", a.underProposal)
		return
	}
	if a.client.KeepsJobs() {
		fmt.Fprintf(a.stderr, "To go on with the targets that are not ok: mco jobs retry %s\n", s.ID)
	} else {
		fmt.Fprintln(a.stderr, "To go on, run the command again with --nodes FILE, listing the targets that are left.")
	}
	if s.Counts[client.Failed]+s.Counts[client.Denied]+s.Counts[client.Silent] > 0 {
		fmt.Fprintln(a.stderr, "To go past failures, add --max-failures N, or 100% for no limit. "+
			"To go past a canary, add --canary 0.")
	}
}
