package mco

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
)

// proposeFlags make a command store a proposal in place of running.
type proposeFlags struct {
	on   bool
	life time.Duration
}

func (f *proposeFlags) add(cmd *cobra.Command) {
	defer section(cmd.Flags(), "Call")()
	cmd.Flags().BoolVar(&f.on, "propose", false, "run nothing: ask for approval, and print the proposal's id")
	cmd.Flags().Var(durationFlag{&f.life}, "expires", "how long a proposal can be approved and run (default: 1d)")
}

var errSeveralCalls = errors.New("this command makes several calls that depend on each other's replies, " +
	"so it cannot be proposed; mco rpc can propose one call")

// refuseProposing gives --propose to a command that cannot be proposed, only to say why not.
func refuseProposing(cmd *cobra.Command) {
	cmd.Flags().BoolFunc("propose", "", func(string) error { return errSeveralCalls })
	cmd.Flags().Lookup("propose").Hidden = true
}

// readPropose checks the flags that go with --propose, and keeps it for [app.connect]. The client then
// refuses to change anything, so that no command can ignore the flag.
func (a *app) readPropose(cmd *cobra.Command) error {
	flags := cmd.Flags()
	a.proposing, _ = flags.GetBool("propose") // The error says that the command has no such flag.
	switch {
	case !a.proposing && flags.Lookup("propose") != nil && flags.Changed("expires"):
		return usageError(errors.New("--expires needs --propose"))
	case !a.proposing:
		return nil
	case a.reason == "":
		return usageError(errors.New("--propose needs --reason TEXT, which the approvers will read"))
	}
	for _, name := range []string{"dry-run", "detach", "queue", "ttl", "columns", "format", "sort-by"} {
		if flags.Changed(name) {
			return usageError(fmt.Errorf("--%s cannot go with --propose; give it to mco approvals run", name))
		}
	}
	return nil
}

// propose is [app.call] under --propose.
func (a *app) propose(ctx context.Context, f *callFlags, req client.Request) error {
	plan, err := a.prepare(ctx, f, &req)
	if err != nil {
		return err
	}
	p, err := plan.Propose(ctx, client.ProposeOptions{Life: f.propose.life, Lock: f.lock})
	if err != nil {
		return err
	}
	return a.printProposed(p, f.outputFlags)
}

func (a *app) printProposed(p *client.Proposal, output *outputFlags) error {
	if output.machine() {
		w := a.jsonWriter(&outputFlags{jsonl: true})
		w.add(p)
		return w.close()
	}
	_, err := fmt.Fprintln(a.stdout, p.ID)
	if a.stderr.terminal {
		a.runNote(output, fmt.Sprintf("Proposed for %s, until %s. Nothing has run.",
			count(len(calltext.ProposedNodes(p)), "node"), toMinute(p.Expires)))
		a.runNote(output, "An approver runs:  mco approvals approve "+p.ID)
		a.runNote(output, "Then you run:      mco approvals run "+p.ID)
	}
	return err
}
