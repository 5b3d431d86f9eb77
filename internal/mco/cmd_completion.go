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

type completionOptions struct {
	listAgents, listActions, listInputs, listCommands bool
	agent, action                                     string
}

func newCompletionCommand(a *app) *cobra.Command {
	var opts completionOptions
	cmd := &cobra.Command{
		Use:       "completion bash|zsh|fish|powershell",
		Short:     "Print a shell's completion script",
		Example:   "  source <(mco completion bash)\n  mco completion --list-actions --agent service",
		Args:      takes(0, 1),
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE:      func(cmd *cobra.Command, args []string) error { return runCompletion(cmd, a, opts, args) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.listAgents, "list-agents", false, "list the fleet's agents")
	flags.BoolVar(&opts.listActions, "list-actions", false, "list the actions of --agent")
	flags.BoolVar(&opts.listInputs, "list-inputs", false, "list the inputs of --agent and --action")
	flags.BoolVar(&opts.listCommands, "list-applications", false, "list mco's commands")
	cmd.MarkFlagsMutuallyExclusive("list-agents", "list-actions", "list-inputs", "list-applications")
	flags.StringVar(&opts.agent, "agent", "", "the `AGENT` to list for")
	flags.StringVar(&opts.action, "action", "", "the `ACTION` to list for")
	return cmd
}

func runCompletion(cmd *cobra.Command, a *app, opts completionOptions, args []string) error {
	wantsList := opts.listAgents || opts.listActions || opts.listInputs || opts.listCommands
	wantsScript := len(args) == 1
	var given []string
	switch {
	case wantsList == wantsScript:
		return usageError(errors.New("name a shell, or else give one of the --list flags"))
	case wantsScript:
		return a.completionScript(cmd, args[0])
	case opts.listCommands:
		commands := candidates{}
		for _, child := range cmd.Root().Commands() {
			if !child.Hidden {
				commands.add(child.Name(), child.Short)
			}
		}
		return a.printCandidates(commands)
	case opts.listActions && opts.agent == "":
		return usageError(errors.New("--list-actions needs --agent"))
	case opts.listActions:
		given = []string{opts.agent}
	case opts.listInputs && (opts.agent == "" || opts.action == ""):
		return usageError(errors.New("--list-inputs needs --agent and --action"))
	case opts.listInputs:
		given = []string{opts.agent, opts.action}
	}
	schemas, err := a.schemas(cmd.Context(), client.Selection{}, "")
	if err != nil {
		return err
	}
	return a.printCandidates(nextCandidates(schemas, given...))
}

// printCandidates prints one name on each line, with its description under --verbose.
func (a *app) printCandidates(words candidates) error {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(words)) {
		if a.verbose {
			name += ":" + words[name]
		}
		b.WriteString(name + "\n")
	}
	return a.paragraph(b.String())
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
	return usageError(fmt.Errorf("unknown shell %q; there are %s", shell, strings.Join(cmd.ValidArgs, ", ")))
}
