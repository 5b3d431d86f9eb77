package mco

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/internal/base/suggest"
)

// extraOptions is the environment variable that holds flags for every command.
const extraOptions = "MCOLLECTIVE_EXTRA_OPTS"

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// allowShortForms makes flags accept MCollective's aliases, and any prefix that matches only one
// flag. Call it after all flags are defined.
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
		matches := withPrefix(names, typed)
		if len(matches) == 1 {
			return pflag.NormalizedName(matches[0])
		}
		return pflag.NormalizedName(typed)
	})
}

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// prepareFlags readies a command's flags for parsing, and applies MCOLLECTIVE_EXTRA_OPTS. The
// variable may hold any shared flag, and those that the command lacks are ignored. Its flags are
// set first, so the command line overrides them or adds to them.
func prepareFlags(cmd *cobra.Command, getenv func(string) string) error {
	cmd.InitDefaultHelpFlag()
	flags := cmd.Flags()
	allowShortForms(flags)
	if getenv(extraOptions) == "" {
		return nil
	}
	var shared cobra.Command
	new(app).addFlags(shared.Flags())
	addCallFlags(&shared)
	allowShortForms(shared.Flags())
	shared.Flags().SetOutput(io.Discard)
	words, err := shellquote.Split(getenv(extraOptions))
	if err == nil {
		err = shared.Flags().ParseAll(words, func(f *pflag.Flag, value string) error {
			own := flags.Lookup(f.Name)
			if own == nil || own.Name != f.Name || own.Annotations[sectionKey] == nil && f.Name != "json" {
				return nil
			}
			err := flags.Set(f.Name, value)
			// Changed then means that the flag was typed; see selectFlags.typed. The formats keep
			// the mark, because cobra refuses --json with --jsonl by it.
			own.Changed = f.Name == "json" || f.Name == "jsonl"
			return err
		})
	}
	if err == nil && shared.Flags().NArg() > 0 {
		err = fmt.Errorf("%q is not a flag", shared.Flags().Arg(0))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", extraOptions, err)
	}
	return nil
}

// flagError turns a flag parser's error into a usage error. It lists the flags that a shortened one
// could be, or suggests a name for a mistyped one.
func flagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if ok && unknown.GetSpecifiedShortnames() == "" {
		typed, names := unknown.GetSpecifiedName(), flagNames(cmd.Flags())
		if matches := withPrefix(names, typed); len(matches) > 1 {
			return usageError(fmt.Errorf("--%s is ambiguous; write out one of --%s", typed, strings.Join(matches, ", --")))
		}
		nearest := suggest.Nearest(typed, names)
		if nearest != "" {
			err = fmt.Errorf("%w; did you mean --%s?", err, nearest)
		}
	}
	return usageError(err)
}
