package mco

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/internal/base/table"
)

// sectionKey annotates each shared flag with its heading in the help.
const sectionKey = "section"

// section starts a section of the help. It returns a function that ends the section, and puts the
// flags that were added in between under heading.
func section(flags *pflag.FlagSet, heading string) func() {
	flags.SortFlags = false
	before := flagNames(flags)
	return func() {
		flags.VisitAll(func(f *pflag.Flag) {
			if !slices.Contains(before, f.Name) {
				_ = flags.SetAnnotation(f.Name, sectionKey, []string{heading}) // It fails only for an unknown flag.
			}
		})
	}
}

// printUsage prints a command's usage, examples and subcommands, then its own flags, then the
// shared flags by heading.
func printUsage(cmd *cobra.Command) error {
	var b strings.Builder
	if cmd.HasAvailableSubCommands() && !strings.Contains(cmd.Use, " ") {
		fmt.Fprintf(&b, "Usage:\n  %s COMMAND [flags]\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(&b, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	writeSubcommands(&b, cmd)
	cmd.InheritedFlags() // The call merges the inherited flags into cmd.Flags.
	for _, heading := range []string{"", "Filters", "Targets", "Rollout", "Call", "Output", "General"} {
		part := pflag.NewFlagSet(heading, pflag.ContinueOnError)
		part.SortFlags = false
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "help" && strings.Join(f.Annotations[sectionKey], "") == heading {
				part.AddFlag(f)
			}
		})
		if part.HasAvailableFlags() {
			if heading == "" {
				heading = "Flags"
			}
			fmt.Fprintf(&b, "\n%s:\n%s", heading, part.FlagUsages())
		}
	}
	_, err := io.WriteString(cmd.OutOrStderr(), b.String())
	return err
}

// writeSubcommands lists cmd's subcommands under the titles of their groups. Those without a group
// come last.
func writeSubcommands(w io.Writer, cmd *cobra.Command) {
	for _, group := range append(slices.Clone(cmd.Groups()), &cobra.Group{Title: "Commands"}) {
		var rows [][]string
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() && child.GroupID == group.ID {
				rows = append(rows, []string{table.PadRight(child.Name(), child.NamePadding()), child.Short})
			}
		}
		if len(rows) > 0 {
			fmt.Fprintf(w, "\n%s:\n%s", group.Title, indented(table.Format(rows), "  "))
		}
	}
}
