package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/shellword"
	"example.org/muster/internal/config"
	"example.org/muster/internal/mco/playbook"
)

type playbookResumeOptions struct {
	playbook.Resume
	file   string
	output *outputFlags
}

func newPlaybookResumeCommand(a *app) *cobra.Command {
	var opts playbookResumeOptions
	cmd := &cobra.Command{
		Use:   "resume RUN [INPUT=VALUE...]",
		Short: "Do what is left of a run that ended short",
		Long: `Goes on with a run, with its inputs, flags, reason, lock and nodes. A node that failed
or was left part-way starts its group again, and finished nodes are left alone. It
first waits for the actions that the run left running. The start of an id is enough.
Sensitive inputs are not stored: give them as arguments, or be asked.`,
		Example: "  mco playbook resume 3f9a1c0b\n  mco playbook resume 3f9a1c0b --cleanup",
		Args:    takes(1, -1),
		RunE:    runWith(a, &opts, runPlaybookResume),
	}
	f := cmd.Flags()
	f.StringVar(&opts.file, "file", "", "read the playbook from `FILE`, not from where the run found it")
	f.BoolVar(&opts.AllowChanges, "allow-changes", false, "go on though the playbook has changed")
	f.BoolVar(&opts.CleanupOnly, "cleanup", false, "run only the clean-up steps")
	f.BoolVar(&opts.IncludeSilent, "include-silent", false, "repeat an action or a local program that gave no result")
	addReasonFlag(cmd)
	opts.output = addOutputFlags(cmd)
	for _, name := range []string{"sort", "no-progress"} {
		f.Lookup(name).Hidden = true
	}
	return cmd
}

func runPlaybookResume(ctx context.Context, a *app, opts playbookResumeOptions, args []string) error {
	given, err := parseAssignments(args[1:])
	if err != nil {
		return usageError(err)
	}
	if opts.output.onlyErrors {
		a.holdWarnings()
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	run, err := c.AwaitRun(ctx, args[0], func(holder string) {
		a.runNote(opts.output, "Waiting to see whether "+holder+" is still running it.")
	})
	if errors.Is(err, client.ErrNoRuns) {
		return fmt.Errorf("no run can be resumed here, because %w", err)
	}
	if err != nil {
		return err
	}
	if run.IsComplete() && !opts.CleanupOnly {
		a.runNote(opts.output, "Run "+run.ID+" has finished, and nothing is left to do.")
		if opts.output.machine() {
			return a.jsonWriter(opts.output).close()
		}
		return nil
	}
	c.SetReason(cmp.Or(a.reason, run.Attempts[len(run.Attempts)-1].Reason))
	opts.Run, opts.TakeLock = run, a.lock
	opts.Waiting = func(text string) {
		if !a.quiet {
			fmt.Fprintln(a.stderr, printable.Line(text))
		}
	}
	options, err := opts.Options(given)
	if err == nil {
		options.Proposal, err = opts.Proposal(ctx, c, a.warn)
	}
	if err == nil && opts.file == "" {
		opts.file, err = findResumed(run)
	}
	if err == nil {
		err = a.confirmResume(ctx, run, opts.file, options)
	}
	if err == nil {
		err = a.askSensitiveRunInputs(run, options.Inputs)
	}
	if err != nil {
		return err
	}
	book, err := playbook.Load(opts.file)
	if err != nil {
		return a.playbookError(err)
	}
	return a.runPlaybook(ctx, book, options, opts.output)
}

// findResumed returns the path of a run's playbook, from where its last attempt read it.
// The path as it was typed comes first, so that another checkout of the same files is found.
func findResumed(run *client.Run) (string, error) {
	last := run.Attempts[len(run.Attempts)-1]
	typed := filepath.FromSlash(last.Path)
	for _, path := range []string{typed, last.AbsolutePath, filepath.Base(typed)} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf("the run's playbook is not at %s; name it with --file", printable.Line(typed))
}

// confirmResume shows a run that the caller's present key did not sign all of, and asks whether to
// go on. Without a terminal that takes --yes, because the broker chooses whose record it returns.
func (a *app) confirmResume(ctx context.Context, run *client.Run, file string, options playbook.Options) error {
	others := slices.DeleteFunc(run.Callers(), func(caller string) bool { return caller == a.client.Caller() })
	var doubt string
	switch {
	case len(others) > 0 && run.Caller == a.client.Caller():
		doubt = "This run has results from " + strings.Join(others, " and ")
	case len(others) > 0:
		doubt = "These are the inputs of " + run.Caller
	case run.CallerExpired:
		doubt = "The certificate that signed this run has expired"
	default:
		return nil
	}
	fmt.Fprint(a.stderr, runHeading(run))
	// The record chose the file, and it need not be the one that the heading names.
	fmt.Fprintln(a.stderr, printable.Line("It would run the playbook "+file+"."))
	if nodes := options.Resume.Nodes(); len(nodes) > 0 {
		fmt.Fprintln(a.stderr, printable.Line("It selected "+someOf(nodes)+" in "+options.Fleet.Collective+"."))
	}
	if !a.yes && !a.interactive() {
		return fmt.Errorf("%s; add --yes to resume it in your own name", strings.ToLower(doubt[:1])+doubt[1:])
	}
	if a.yes {
		fmt.Fprintln(a.stderr, printable.Line(doubt+"."))
	}
	return a.confirm(ctx, doubt+". Resume it in your own name?")
}

func (a *app) askSensitiveRunInputs(run *client.Run, inputs map[string]string) error {
	for _, name := range run.Attempts[0].Sensitive {
		if _, given := inputs[name]; given {
			continue
		}
		value, err := a.passphrase("The sensitive input " + printable.Line(name))
		if errors.Is(err, context.Canceled) {
			return err
		}
		if err != nil {
			return fmt.Errorf("the input %s is sensitive, so it was not stored, and %w; add %[1]s=VALUE", name, err)
		}
		inputs[name] = string(value)
	}
	return nil
}

// runNote tells a person something about a run as a whole.
func (a *app) runNote(output *outputFlags, text string) {
	if !a.quiet && !output.onlyErrors {
		fmt.Fprintln(a.stderr, printable.Line(text))
	}
}

// recordRun makes a run keep a record and print its id. Call the result when the run has ended, to
// print how it can be resumed.
func (a *app) recordRun(options *playbook.Options, output *outputFlags) (ended func(playbook.Summary)) {
	if options.Fleet.Collective == "" {
		options.Fleet.Collective = config.MainCollective.Get(a.cfg) // Another machine's may differ.
	}
	var advice string
	options.Record.Warn = a.warn
	options.Record.Stop = func(why string) {
		a.requestStop()
		go a.warn(why + "; finishing what has started") // The write can block.
	}
	options.Record.Opened = func(id string, err error) {
		if err != nil {
			advice = "This run cannot be resumed, because " + err.Error() + "."
			a.runNote(output, "Run "+id+" has no record, so it cannot be resumed.")
			return
		}
		words := []string{"mco", "playbook", "resume", id}
		if a.configFile != "" {
			words = append(words, "--config", a.configFile)
		}
		advice = "To do what is left:\n  " + printable.Line(shellword.Join(words...))
		a.runNote(output, "Run "+id)
	}
	return func(summary playbook.Summary) {
		onlyCleanedUp := options.Resume != nil && options.Resume.CleanupOnly && !options.Resume.Run.IsComplete()
		if advice != "" && (summary.ExitCode() != 0 || onlyCleanedUp) {
			fmt.Fprintln(a.stderr, "\n"+advice)
		}
	}
}
