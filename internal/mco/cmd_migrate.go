package mco

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/migrate"
)

type migrateOptions struct {
	migrate.Options
	json bool
}

func newMigrateCommand(a *app) *cobra.Command {
	var opts migrateOptions
	cmd := &cobra.Command{
		Use:   "migrate [FOLDER | FILE]",
		Short: "Convert an MCollective or Choria configuration",
		Long: `Reads MCollective's or Choria's configuration folder, or a user's ~/.mcollective or
~/.choriarc, and writes Muster's equivalent to a new folder beside it. Nothing is
changed in place, and no name is looked up.

It lists what needs a decision: what Muster would refuse in the new files, weak keys,
plugins and settings with no equivalent, and each policy line that it reads differently.`,
		Example: `  mco migrate /etc/puppetlabs/mcollective --keep-listening --broker broker1.example.com
  mco migrate ~/.mcollective
  mco migrate /etc/choria --broker broker1.example.com:4333`,
		Args: takes(0, 1),
		RunE: runWith(a, &opts, runMigrate),
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.To, "to", "", "make this `FOLDER`, instead of the old name with -nats added")
	flags.StringArrayVar(&opts.Brokers, "broker", nil, "use the broker at `HOST[:PORT]` (repeatable)")
	flags.BoolVar(&opts.KeepListening, "keep-listening", false, "have the node listen on the old middleware as well")
	flags.BoolVarP(&opts.json, "json", "j", false, "print the report as JSON")
	return cmd
}

func runMigrate(_ context.Context, a *app, opts migrateOptions, args []string) error {
	// The first system directory is Muster's own, and the others are MCollective's.
	installed := slices.Concat([]string{choriaDir(a.getenv)}, config.SystemDirs()[1:])
	installed = slices.DeleteFunc(installed, func(dir string) bool { return !textfile.Stat(dir).Exists() })
	candidates := slices.Concat(args, installed)
	if len(candidates) == 0 {
		return errors.New("name the folder that holds MCollective's or Choria's configuration")
	}
	opts.From, opts.Getenv = candidates[0], a.getenv
	for _, command := range Tree().Commands() {
		opts.Commands = slices.Concat(opts.Commands, []string{command.Name()}, command.Aliases)
	}
	report, err := migrate.Run(opts.Options)
	if err != nil {
		return err
	}
	if opts.json {
		return a.printJSON(report)
	}
	a.printMigration(report)
	return nil
}

func choriaDir(getenv func(string) string) string {
	if runtime.GOOS == "windows" {
		return filepath.Join(getenv("ProgramData"), "choria", "etc")
	}
	return "/etc/choria"
}

func (a *app) printMigration(report migrate.Report) {
	fmt.Fprintf(a.stdout, "Wrote %s: %s\n",
		printable.Line(report.Folder), printable.Line(strings.Join(report.Files, ", ")))
	for _, decide := range []bool{true, false} {
		heading := "\nNotes:\n"
		if decide {
			heading = "\n" + a.stdout.paint(yellow, "To decide:") + "\n"
		}
		for _, f := range report.Findings {
			if f.Decide == decide {
				fmt.Fprintf(a.stdout, "%s  %s: %s\n", heading, printable.Line(f.Place()), printable.Line(f.Message))
				heading = ""
			}
		}
	}
}
