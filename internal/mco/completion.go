package mco

import (
	"context"
	"errors"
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

func completionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "completion bash|zsh|fish|powershell", Short: "Print a shell's completion script", Args: takes(0, 1),
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Example:   "  source <(mco completion bash)\n  mco completion --list-actions --agent service",
	}
	flags := cmd.Flags()
	lists := []string{"list-agents", "list-actions", "list-inputs", "list-applications"}
	for i, what := range []string{"the fleet's agents", "the actions of --agent", "the inputs of --agent and --action", "mco's commands"} {
		flags.Bool(lists[i], false, "list "+what)
	}
	cmd.MarkFlagsMutuallyExclusive(lists...)
	agent, action := flags.String("agent", "", "the `AGENT` to list for"), flags.String("action", "", "the `ACTION` to list for")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o := offers{}
		switch depth := slices.IndexFunc(lists, flags.Changed); {
		case (depth < 0) == (len(args) == 0):
			return usageError(cmd, errors.New("name a shell, or else give one of the --list flags"))
		case depth < 0:
			return a.completionScript(cmd, args[0])
		case lists[depth] == "list-applications":
			for _, child := range cmd.Root().Commands() {
				if !child.Hidden {
					o.add(child.Name(), child.Short)
				}
			}
		default:
			given := []string{*agent, *action}[:depth]
			if slices.Contains(given, "") {
				return usageError(cmd, fmt.Errorf("--%s needs %s", lists[depth], strings.Join([]string{"--agent", "--action"}[:depth], " and ")))
			}
			schemas, err := a.schemas(cmd.Context(), client.Selection{}, "")
			if err != nil {
				return err
			}
			o = nextOffers(schemas, given...)
		}
		var b strings.Builder
		for _, name := range slices.Sorted(maps.Keys(o)) {
			if a.verbose {
				name += ":" + o[name]
			}
			b.WriteString(name + "\n")
		}
		return a.paragraph(b.String())
	}
	return cmd
}

func (a *app) completionScript(cmd *cobra.Command, shell string) error {
	switch root := cmd.Root(); shell {
	case "bash":
		return root.GenBashCompletionV2(a.stdout, true)
	case "zsh":
		return root.GenZshCompletion(a.stdout)
	case "fish":
		return root.GenFishCompletion(a.stdout, true)
	case "powershell":
		return root.GenPowerShellCompletionWithDesc(a.stdout)
	}
	return usageError(cmd, fmt.Errorf("unknown shell %q; there are %s", shell, strings.Join(cmd.ValidArgs, ", ")))
}
