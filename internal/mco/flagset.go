package mco

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
)

// sectionKey annotates each shared flag with its heading in the help.
const sectionKey = "section"

// section returns the function that puts the flags added since under a heading.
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

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// allowShortForms lets flags take MCollective's other names, and any start of a
// name that fits only one. It comes after the flags are defined.
func allowShortForms(flags *pflag.FlagSet) {
	names := flagNames(flags)
	aliases := map[string]string{
		"wf": "with-fact", "wc": "with-class", "wa": "with-agent", "wi": "with-identity",
		"dt": "discovery-timeout", "dm": "disc-method", "do": "disc-option", "np": "no-progress",
		"ln": "limit", "limit-nodes": "limit", "nr": "detach", "no-results": "detach", "arg": "argument",
	}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, typed string) pflag.NormalizedName {
		if slices.Contains(names, typed) {
			return pflag.NormalizedName(typed)
		}
		if slices.Contains(names, aliases[typed]) {
			return pflag.NormalizedName(aliases[typed])
		}
		fits := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, typed) })
		if len(fits) == 1 {
			return pflag.NormalizedName(fits[0])
		}
		return pflag.NormalizedName(typed)
	})
}

// prepareFlags gets a command's flags ready to parse. Those of the shared flags in
// MCOLLECTIVE_EXTRA_OPTS that the command has are set first, so that its own
// arguments win or add to them.
func prepareFlags(cmd *cobra.Command, getenv func(string) string) error {
	cmd.InitDefaultHelpFlag()
	flags := cmd.Flags()
	allowShortForms(flags)
	const variable = "MCOLLECTIVE_EXTRA_OPTS"
	if getenv(variable) == "" {
		return nil
	}
	var every cobra.Command
	new(app).addFlags(every.Flags())
	addCallFlags(&every)
	allowShortForms(every.Flags())
	every.Flags().SetOutput(io.Discard)
	words, err := shellquote.Split(getenv(variable))
	if err == nil {
		err = every.Flags().ParseAll(words, func(f *pflag.Flag, value string) error {
			if own := flags.Lookup(f.Name); own != nil && own.Name == f.Name && (own.Annotations[sectionKey] != nil || f.Name == "json") {
				return flags.Set(f.Name, value)
			}
			return nil
		})
	}
	if err == nil && every.Flags().NArg() > 0 {
		err = fmt.Errorf("%q is not a flag", every.Flags().Arg(0))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return nil
}

func flagHint(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		if near := suggest.Nearest(unknown.GetSpecifiedName(), flagNames(cmd.Flags())); near != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	}
	return err
}

// printUsage lists a command's own flags first, then the shared ones by heading.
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
	if cmd.HasAvailableSubCommands() {
		b.WriteString("\nCommands:\n")
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				fmt.Fprintf(&b, "  %-*s  %s\n", child.NamePadding(), child.Name(), child.Short)
			}
		}
	}
	cmd.InheritedFlags() // This merges them into Flags.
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

// A durationFlag takes seconds, as MCollective does, or a time with units.
type durationFlag struct{ value *time.Duration }

func (f durationFlag) Type() string { return "TIME" }

func (f durationFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return f.value.String()
}

func (f durationFlag) Set(text string) (err error) {
	*f.value, err = config.ParseDuration(text)
	return err
}

// An amountFlag takes N or N%.
type amountFlag struct{ value *client.Amount }

func (f amountFlag) Type() string   { return "N|N%" }
func (f amountFlag) String() string { return f.value.String() }

func (f amountFlag) Set(text string) (err error) {
	*f.value, err = client.ParseAmount(text)
	return err
}

// A wordFlag takes text that is not empty. An unset shell variable must not turn
// --nodes or --lock into no flag at all.
type wordFlag struct{ value *string }

func (f wordFlag) Type() string   { return "NAME" }
func (f wordFlag) String() string { return *f.value }

func (f wordFlag) Set(text string) error {
	if *f.value = text; strings.TrimSpace(text) == "" {
		return errors.New("it is empty")
	}
	return nil
}
