package mco

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/mco/playbook"
)

type approvalsRunOptions struct {
	call *callFlags
	tail bool
	file string
}

func newApprovalsRunCommand(a *app) *cobra.Command {
	var opts approvalsRunOptions
	cmd := &cobra.Command{
		Use:   "run ID",
		Short: "Run your proposal, on those of its nodes that have not run it",
		Long: `Runs your proposal on its own nodes, with its own limits and lock, and exits as the
call would. Each node checks the approvals, and runs it at most once. Run it again to
reach the nodes that were down or skipped.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeProposals(client.ProposalQuery{Mine: true}),
		RunE:              runWith(a, &opts, runApprovalsRun),
	}
	flags := cmd.Flags()
	opts.call = &callFlags{selectFlags: &selectFlags{set: flags}}
	given := &opts.call.given
	flags.BoolVar(&opts.tail, "tail", false, "show lines as they are written; Ctrl-C stops the action")
	flags.StringVar(&opts.file, "file", "", "read a playbook from `FILE`, not from where it was proposed")
	end := section(flags, "Call")
	flags.BoolVar(&given.DryRun, "dry-run", false, "ask the nodes whether they would run it, and run nothing")
	flags.Var(durationFlag{&given.TTL}, "ttl", "how long a request stays valid")
	flags.BoolVar(&given.Detach, "detach", false, "print the job's id and do not wait (--nr)")
	flags.Var(durationFlag{&given.Queue}, "queue", "have down nodes run it if they return within this time")
	end()
	opts.call.outputFlags = addReplyFlags(cmd)
	return cmd
}

func runApprovalsRun(ctx context.Context, a *app, opts approvalsRunOptions, args []string) error {
	f := opts.call
	if f.onlyErrors {
		a.holdWarnings()
	}
	p, err := a.proposal(ctx, args[0])
	if err == nil {
		err = p.CheckRun()
	}
	switch {
	case err != nil:
		return err
	case p.Playbook != nil:
		return a.runProposedPlaybook(ctx, p, opts)
	case opts.file != "":
		return usageError(errors.New("--file is for the proposal of a playbook"))
	}
	a.underProposal = p.ID
	if !f.given.DryRun {
		if err := a.lock(ctx, p.Lock); err != nil {
			return err
		}
	}
	run, err := p.PlanRun(ctx)
	if err != nil {
		return err
	}
	if len(run.Spent) > 0 {
		a.warn(fmt.Sprintf("left out %s on which it has run: %s", count(len(run.Spent), "node"), someOf(run.Spent)))
	}
	req := run.Request
	req.DryRun, req.TTL, req.Detach, req.Queue = f.given.DryRun, f.given.TTL, f.given.Detach, f.given.Queue
	plan, err := a.client.Prepare(ctx, req)
	if err == nil {
		err = f.checkOutput(&req, plan)
	}
	if err != nil {
		return err
	}
	v := a.jobView(&client.Job{
		JobSummary:  client.JobSummary{Agent: req.Agent, Action: req.Action},
		CallDetails: client.CallDetails{Inputs: req.Inputs},
	})
	if p.PushesBundle() {
		v = a.pushView(isTrue(req.Inputs, "noop"))
	}
	if opts.tail && !f.onlyErrors {
		f.noProgress = true
		v = a.tailedProposal(req, v)
	}
	summary, err := a.run(ctx, f, &req, plan, v)
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// tailedProposal returns the view that the action's own command has under --tail.
func (a *app) tailedProposal(req client.Request, v view) view {
	if req.Agent != "shell" || req.Action != "run" || isTrue(req.Inputs, "noop") {
		return a.tailed(v)
	}
	lines := a.newLineLabeller()
	return view{output: lines.write, result: lines.finish}
}

func (a *app) runProposedPlaybook(ctx context.Context, p *client.Proposal, opts approvalsRunOptions) error {
	f := opts.call
	for _, name := range []string{"tail", "ttl", "detach", "queue", "where", "columns", "format", "sort-by"} {
		if f.typed(name) {
			return usageError(fmt.Errorf("--%s is not for the proposal of a playbook", name))
		}
	}
	// A second run would repeat the steps that need no approval, and then be denied the others.
	for _, id := range slices.Backward(p.Jobs) {
		_, err := a.client.Run(ctx, id)
		if err == nil {
			return fmt.Errorf("proposal %s has been run; `mco playbook resume %s` does what is left of it", p.ID, id)
		}
		if !client.IsNotFound(err) {
			return err
		}
	}
	if opts.file == "" {
		opts.file = filepath.FromSlash(p.Playbook.Path)
	}
	book, err := playbook.Load(opts.file)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; name the playbook with --file", err)
	}
	if err != nil {
		return a.playbookError(err)
	}
	options := playbook.ProposedOptions(p)
	options.DryRun = f.given.DryRun
	if !options.DryRun {
		if err := a.lock(ctx, p.Lock); err != nil {
			return err
		}
	}
	a.client.SetReason(p.Reason)
	return a.runPlaybook(ctx, book, options, f.outputFlags)
}
