package mco

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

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
