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
	"example.org/muster/internal/wire/protocol"
)

// completionPatience bounds how long the Tab key waits for a broker.
const completionPatience = 3 * time.Second

// offers are the words that could come next, with their descriptions.
type offers map[string]string

// add drops a name that a shell might expand or run, since nodes choose the names.
func (o offers) add(name, description string) {
	if protocol.ValidName(name) {
		o[name] = printable.Line(fmt.Sprintf("%.100s", strings.Join(strings.Fields(description), " ")))
	}
}

// complete returns the offers that go on from typed, each between prefix and suffix.
func (o offers) complete(typed, prefix, suffix string) (words []cobra.Completion) {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if word := prefix + name + suffix; strings.HasPrefix(word, typed) {
			words = append(words, cobra.CompletionWithDesc(word, o[name]))
		}
	}
	return words
}

// nextOffers returns the agents, or given an agent its actions, or given both the inputs.
func nextOffers(schemas []agents.Schema, given ...string) offers {
	o := offers{}
	for _, s := range schemas {
		switch {
		case len(given) == 0:
			o.add(s.Metadata.Name, s.Metadata.Description)
		case s.Metadata.Name != given[0]:
		case len(given) == 1:
			for _, action := range s.Actions {
				o.add(action.Name, action.Description)
			}
		default:
			action, _ := s.Action(given[1])
			for name, in := range action.Input {
				o.add(name, in.Description)
			}
		}
	}
	return o
}

func valueOffers(schemas []agents.Schema, action, input string) offers {
	o := offers{}
	for _, s := range schemas {
		described, _ := s.Action(action)
		values := described.Input[input].List
		if described.Input[input].Type == agents.Boolean {
			values = []string{"true", "false"}
		}
		for _, value := range values {
			o.add(value, "")
		}
	}
	return o
}

// completeCall completes AGENT ACTION INPUT=VALUE... from what the fleet has.
func (a *app) completeCall(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	a.holdWarnings()
	schemas, _ := a.schemas(ctx, client.Selection{}, strings.Join(args[:min(1, len(args))], "")) // With no broker there is nothing to offer.
	o := nextOffers(schemas, args...)
	if len(args) < 2 {
		return o.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
	}
	if input, _, found := strings.Cut(typed, "="); found {
		return valueOffers(schemas, args[1], input).complete(typed, input+"=", ""), cobra.ShellCompDirectiveNoFileComp
	}
	for _, given := range args[2:] {
		name, _, _ := strings.Cut(given, "=")
		delete(o, name)
	}
	return o.complete(typed, "", "="), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeNodes completes the names in the roster.
func (a *app) completeNodes(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	a.holdWarnings()
	o := offers{}
	if c, err := a.connect(ctx); err == nil {
		nodes, _ := c.Nodes(ctx, client.Selection{})
		for _, n := range nodes {
			o.add(n.Identity, "")
		}
	}
	return o.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
}
