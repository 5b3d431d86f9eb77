package mco

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/mco/playbook"
)

func newPlaybookCommand(a *app) *cobra.Command {
	return parent("playbook", "Check and run files of steps", newPlaybookCheckCommand(a), newPlaybookRunCommand(a),
		newPlaybookResumeCommand(a), newPlaybookSchemaCommand(a))
}

func addFleetFlags(cmd *cobra.Command) *selectFlags {
	f := new(selectFlags)
	defer section(cmd.Flags(), "Targets")()
	f.addFleetFlags(cmd.Flags())
	return f
}

// loadPlaybook reads FILE [INPUT=VALUE...].
func loadPlaybook(args []string, f *selectFlags) (*playbook.Playbook, playbook.Options, error) {
	options := playbook.Options{Fleet: f.chosen}
	var err error
	if options.Inputs, err = parseAssignments(args[1:]); err != nil {
		return nil, options, usageError(err)
	}
	if options.Fleet.Broadcast = strings.EqualFold(f.method, "mc"); !options.Fleet.Broadcast && f.method != "" && !strings.EqualFold(f.method, "roster") {
		return nil, options, usageError(errors.New("a playbook finds its nodes by the roster or mc method"))
	}
	book, err := playbook.Load(args[0])
	return book, options, err
}

// playbookError prints a playbook's mistakes as FILE:LINE: MESSAGE, which editors can follow.
func (a *app) playbookError(err error) error {
	problems, ok := err.(playbook.Problems) //nolint:errorlint // Joined with another error, they are printed together.
	if !ok {
		return err
	}
	for _, problem := range problems {
		fmt.Fprintln(a.stderr, printable.Line(problem.Error()))
	}
	return fmt.Errorf("%s; nothing ran", count(len(problems), "problem"))
}

func newPlaybookCheckCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "check FILE [INPUT=VALUE...]", Short: "Find a playbook's mistakes, and run nothing", Args: takes(1, -1)}
	offline := cmd.Flags().Bool("offline", false, "check the file alone, not its actions against the fleet's agents")
	asJSON := cmd.Flags().BoolP("json", "j", false, "print the mistakes as a JSON array")
	fleet := addFleetFlags(cmd)
	check := func(args []string) error {
		book, options, err := loadPlaybook(args, fleet)
		if err != nil {
			return err
		}
		var c *client.Client
		if !*offline {
			c, err = a.connect(cmd.Context())
			if _, unconfigured := errors.AsType[*config.NotFoundError](err); unconfigured && a.configFile == "" {
				a.warn("there is no configuration, so actions and their inputs are not checked against a fleet")
			} else if err != nil {
				return fmt.Errorf("%w\n--offline checks the file without a fleet", err)
			}
		}
		return book.Check(cmd.Context(), c, options)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		err := check(args)
		problems, _ := errors.AsType[playbook.Problems](err)
		if *asJSON {
			return errors.Join(a.printJSON(append(playbook.Problems{}, problems...)), err)
		}
		if err == nil {
			_, err = fmt.Fprintln(a.stdout, printable.Line(args[0])+": no mistakes found")
		}
		return a.playbookError(err)
	}
	return cmd
}

func newPlaybookRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run FILE [INPUT=VALUE...]", Short: "Check a playbook, then run its steps", Args: takes(1, -1),
		Example: "  mco playbook run rolling-restart.yaml service=nginx batch=25% --lock deploy",
	}
	var lock string
	dryRun := cmd.Flags().Bool("dry-run", false, "show each step's targets, batches and denials, and run nothing")
	noop := cmd.Flags().Bool("noop", false, "report what would change, and change nothing")
	showPrivate := cmd.Flags().Bool("show-private", false,
		"with --noop, also show diffs of files that not all users may read")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "noop")
	cmd.Flags().Var(wordFlag{&lock}, "lock", "exit 4 if another run holds this name")
	addReasonFlag(cmd)
	var propose proposeFlags
	propose.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("propose", "noop")
	only := addNarrowFlags(cmd)
	fleet, output := addFleetFlags(cmd), addOutputFlags(cmd)
	cmd.Flags().Lookup("sort").Hidden = true // Steps always print in order.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if output.onlyErrors {
			a.holdWarnings()
		}
		book, options, err := loadPlaybook(args, fleet)
		if err != nil {
			return a.playbookError(err)
		}
		if options.Only, err = only.narrowing(ctx, a); err != nil {
			return err
		}
		_, err = a.connect(ctx)
		if err == nil && !*dryRun && !*noop {
			err = a.lock(ctx, lock)
		}
		if err != nil {
			return err
		}
		if propose.on {
			p, err := book.Propose(ctx, a.client, options, client.ProposeOptions{Life: propose.life, Lock: lock})
			if err != nil {
				return a.playbookError(err)
			}
			return a.printProposed(p, output)
		}
		options.DryRun, options.Noop, options.Record.Lock = *dryRun, *noop, lock
		options.ShowPrivate = *showPrivate
		return a.runPlaybook(ctx, book, options, output)
	}
	return cmd
}

// runPlaybook runs a playbook, or resumes it, on the app's connection.
func (a *app) runPlaybook(ctx context.Context, book *playbook.Playbook, options playbook.Options, output *outputFlags) error {
	a.enableGracefulStop()
	if options.Proposal != nil {
		a.underProposal = options.Proposal.ID
	}
	adviseResume := a.recordRun(&options, output)
	printer := a.playbookPrinter(output, book, options)
	options.Stop, options.Observer = a.stop, printer
	summary, err := book.Run(ctx, a.client, options)
	if err != nil {
		printer.abandon()
		return a.playbookError(err)
	}
	defer adviseResume(summary)
	defer a.explainNeeds(summary.Summary)
	if err := printer.finish(summary); err != nil {
		return err
	}
	return exit(summary.ExitCode())
}
