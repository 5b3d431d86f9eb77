package mco

import (
	"context"
	"errors"
	"fmt"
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
		Short: "Convert an MCollective configuration for NATS",
		Long: `Reads MCollective's configuration folder, or a user's ~/.mcollective, and writes the
NATS equivalent to a new folder beside it. Nothing is changed in place.

It lists what needs a decision: weak keys, plugins with no equivalent, and each
policy line that Muster reads differently from MCollective.`,
		Example: `  mco migrate /etc/puppetlabs/mcollective --keep-listening --broker broker1.example.com
  mco migrate ~/.mcollective`,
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
	installed := slices.DeleteFunc(config.SystemDirs()[1:], func(dir string) bool { return !textfile.Stat(dir).Exists() })
	candidates := slices.Concat(args, installed)
	if len(candidates) == 0 {
		return errors.New("name the folder that holds MCollective's server.cfg or client.cfg")
	}
	opts.From = candidates[0]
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
