package mco

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func rpcCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rpc AGENT ACTION [INPUT=VALUE...]", Short: "Run any action of any agent",
		Example: `  mco rpc rpcutil get_fact fact=os.family
  mco rpc service restart service=nginx -F role=web --batch 10% --max-failures 0
  mco find -C apache | mco rpc package status package=apache2`,
	}
	cmd.ValidArgsFunction = a.completeCall
	var req client.Request
	var arguments []string
	cmd.Flags().StringVarP(&req.Agent, "agent", "a", "", "the `AGENT`, in place of the first argument")
	cmd.Flags().StringVar(&req.Action, "action", "", "the `ACTION`, in place of the second")
	cmd.Flags().StringArrayVar(&arguments, "argument", nil, "an input, as `NAME=VALUE` (--arg)")
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		for _, name := range []*string{&req.Agent, &req.Action} {
			if *name == "" && len(args) > 0 && !strings.Contains(args[0], "=") {
				*name, args = args[0], args[1:]
			}
		}
		if req.Agent == "" || req.Action == "" {
			return usageError(cmd, errors.New("name an agent and an action; mco plugin doc lists them"))
		}
		if req.Inputs, err = parseInputs(append(arguments, args...)); err != nil {
			return usageError(cmd, err)
		}
		return a.call(cmd.Context(), flags, req, a.streamed())
	}
	return cmd
}
