package mco

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/suggest"
)

// actionAndName reads an action and, before or after it, a name. Where both words
// are actions, the first is.
func actionAndName(cmd *cobra.Command, args, actions []string) (action, name string, err error) {
	i := slices.IndexFunc(args, func(word string) bool { return slices.Contains(actions, word) })
	if i < 0 {
		hint := ""
		for _, word := range args {
			hint += suggest.Hint(word, actions)
		}
		return "", "", usageError(cmd, fmt.Errorf("name one of the actions %s%s", strings.Join(actions, ", "), hint))
	}
	if len(args) == 2 {
		name = args[1-i]
	}
	return args[i], name, nil
}

// usageError adds to err where to find the command's usage.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nRun '%s --help' for usage.", err, cmd.CommandPath()) //nolint:staticcheck // It is printed as it is.
}

// takes accepts from least to most arguments; a negative most is no limit. A stray
// word is refused, since it is often half of a filter.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("missing arguments: %s", strings.TrimSuffix(cmd.UseLine(), " [flags]")))
		case most >= 0 && len(args) > most:
			hint := ""
			if cmd.Flags().Lookup("select") != nil {
				hint = "; each filter needs its own flag, and one with spaces needs quotes"
			}
			return usageError(cmd, fmt.Errorf("unexpected argument %d, %q%s", most+1, args[most], hint))
		}
		return nil
	}
}
