package mco

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/wire/protocol"
)

// completionTimeout limits how long a completion waits for the broker.
const completionTimeout = 3 * time.Second

// candidates maps the words that could come next on the command line to their descriptions.
type candidates map[string]string

// add adds a candidate. Nodes choose the names, so add drops any name that a shell might expand or
// run.
func (words candidates) add(name, description string) {
	if protocol.ValidName(name) || taskname.Valid(name) {
		words[name] = printable.Line(fmt.Sprintf("%.100s", strings.Join(strings.Fields(description), " ")))
	}
}

// complete returns the candidates that start with typed, once prefix and suffix are added to them.
func (words candidates) complete(typed, prefix, suffix string) (matches []cobra.Completion) {
	for _, name := range slices.Sorted(maps.Keys(words)) {
		if word := prefix + name + suffix; strings.HasPrefix(word, typed) {
			matches = append(matches, cobra.CompletionWithDesc(word, words[name]))
		}
	}
	return matches
}

// nextCandidates returns the agents. Given an agent it returns that agent's actions, and given an
// action too it returns that action's inputs.
func nextCandidates(schemas []agents.Schema, given ...string) candidates {
	words := candidates{}
	for _, s := range schemas {
		switch {
		case len(given) == 0:
			words.add(s.Metadata.Name, s.Metadata.Description)
		case s.Metadata.Name != given[0]:
		case len(given) == 1:
			for _, action := range s.Actions {
				if !action.Hidden {
					words.add(action.Name, action.Description)
				}
			}
		default:
			action, _ := s.Action(given[1])
			for name, in := range action.Input {
				words.add(name, in.Description)
			}
		}
	}
	return words
}

func valueCandidates(schemas []agents.Schema, action, input string) candidates {
	words := candidates{}
	for _, s := range schemas {
		described, _ := s.Action(action)
		values := described.Input[input].List
		if described.Input[input].Type == agents.Boolean {
			values = []string{"true", "false"}
		}
		for _, value := range values {
			words.add(value, "")
		}
	}
	return words
}

// completeCall completes AGENT ACTION INPUT=VALUE... from the schemas of the fleet's agents.
func (a *app) completeCall(
	cmd *cobra.Command,
	args []string,
	typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	a.holdWarnings()
	var agent string
	if len(args) > 0 {
		agent = args[0]
	}
	schemas, _ := a.schemas(ctx, client.Selection{}, agent) // Without a broker there are no candidates.
	words := nextCandidates(schemas, args...)
	if len(args) < 2 {
		return words.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
	}
	if input, _, found := strings.Cut(typed, "="); found {
		return valueCandidates(schemas, args[1], input).complete(typed, input+"=", ""), cobra.ShellCompDirectiveNoFileComp
	}
	for _, given := range args[2:] {
		name, _, _ := strings.Cut(given, "=")
		delete(words, name)
	}
	return words.complete(typed, "", "="), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeNodes completes the names in the roster.
func (a *app) completeNodes(
	cmd *cobra.Command,
	_ []string,
	typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	a.holdWarnings()
	words := candidates{}
	if c, err := a.connect(ctx); err == nil {
		nodes, _ := c.Nodes(ctx, client.Selection{})
		for _, n := range nodes {
			words.add(n.Identity, "")
		}
	}
	return words.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
}
