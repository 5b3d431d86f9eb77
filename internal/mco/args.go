package mco

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
)

// actionAndName finds one of actions in args, and the name that comes before or after it. If both
// arguments are actions, the first is the action and the second is the name.
func actionAndName(args, actions []string) (action, name string, err error) {
	i := slices.IndexFunc(args, func(word string) bool { return slices.Contains(actions, word) })
	if i < 0 {
		hint := ""
		for _, word := range args {
			hint += suggest.Hint(word, actions)
		}
		return "", "", usageError(fmt.Errorf("name one of the actions %s%s", strings.Join(actions, ", "), hint))
	}
	if len(args) == 2 {
		name = args[1-i]
	}
	return args[i], name, nil
}

// A badUsageError is a mistake in a command's arguments or flags.
type badUsageError struct{ error }

func (e badUsageError) Unwrap() error { return e.error }

// usageError marks err as a usage mistake, so that mco prints where to find the command's help.
func usageError(err error) error { return badUsageError{err} }

// takes accepts between least and most arguments; a negative most means no limit. An extra argument
// is refused, because it is often the unquoted half of a filter.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(fmt.Errorf("missing arguments: %s", strings.TrimSuffix(cmd.UseLine(), " [flags]")))
		case most >= 0 && len(args) > most:
			hint := ""
			if cmd.Flags().Lookup("select") != nil {
				hint = "; each filter needs its own flag, and one with spaces needs quotes"
			}
			return usageError(fmt.Errorf("unexpected argument %d, %q%s", most+1, args[most], hint))
		}
		return nil
	}
}

// parseInputs reads NAME=VALUE arguments. The values are sent as text, and each node converts them
// to the inputs' declared types.
func parseInputs(words []string) (agents.Inputs, error) {
	values, err := parseAssignments(words)
	inputs := agents.Inputs{}
	for name, value := range values {
		inputs[name] = agents.Text(value)
	}
	return inputs, err
}

func parseAssignments(words []string) (map[string]string, error) {
	values := map[string]string{}
	for _, word := range words {
		name, value, found := strings.Cut(word, "=")
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("the input %q is given twice", name)
		}
		if !found || name == "" {
			return nil, fmt.Errorf("unexpected argument %.80q: an input is NAME=VALUE, and each filter needs its own flag",
				word)
		}
		if strings.ToValidUTF8(value, "") != value {
			return nil, errors.New("the input " + name + " is not UTF-8 text")
		}
		values[name] = value
	}
	return values, nil
}
