package mco

import (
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

// legacyCommands returns the commands for moving from MCollective.
func legacyCommands(a *app) []*cobra.Command {
	var options migrate.Options
	var asJSON bool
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
		RunE: func(_ *cobra.Command, args []string) error {
			// The first of the system's folders is Muster's own.
			args = append(args, slices.DeleteFunc(config.SystemDirs()[1:], func(dir string) bool { return !textfile.Stat(dir).Exists() })...)
			if len(args) == 0 {
				return errors.New("name the folder that holds MCollective's server.cfg or client.cfg")
			}
			options.From = args[0]
			report, err := migrate.Run(options)
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(report)
			}
			a.printMigration(report)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.To, "to", "", "make this `FOLDER`, instead of the old name with -nats added")
	flags.StringArrayVar(&options.Brokers, "broker", nil, "use the broker at `HOST[:PORT]` (repeatable)")
	flags.BoolVar(&options.KeepListening, "keep-listening", false, "have the node listen on the old middleware as well")
	flags.BoolVarP(&asJSON, "json", "j", false, "print the report as JSON")
	return []*cobra.Command{cmd}
}

func (a *app) printMigration(report migrate.Report) {
	fmt.Fprintf(a.stdout, "Wrote %s: %s\n", printable.Line(report.Folder), printable.Line(strings.Join(report.Files, ", ")))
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
