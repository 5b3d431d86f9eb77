package mco

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

type rpcOptions struct {
	agent, action string
	inputs        []string
	call          *callFlags
}

func newRPCCommand(a *app) *cobra.Command {
	var opts rpcOptions
	cmd := &cobra.Command{
		Use:   "rpc AGENT ACTION [INPUT=VALUE...]",
		Short: "Run any action of any agent",
		Example: `  mco rpc rpcutil get_fact fact=os.family
  mco rpc service restart service=nginx -F role=web --batch 10%
  mco find -C apache | mco rpc package status package=apache2`,
		ValidArgsFunction: a.completeCall,
		RunE:              runWith(a, &opts, runRPC),
	}
	cmd.Flags().StringVarP(&opts.agent, "agent", "a", "", "the `AGENT`, in place of the first argument")
	cmd.Flags().StringVar(&opts.action, "action", "", "the `ACTION`, in place of the second")
	cmd.Flags().StringArrayVar(&opts.inputs, "argument", nil, "an input, as `NAME=VALUE` (--arg)")
	opts.call = addCallFlags(cmd)
	return cmd
}

func runRPC(ctx context.Context, a *app, opts rpcOptions, args []string) error {
	for _, name := range []*string{&opts.agent, &opts.action} {
		if *name == "" && len(args) > 0 && !strings.Contains(args[0], "=") {
			*name = args[0]
			args = args[1:]
		}
	}
	if opts.agent == "" || opts.action == "" {
		return usageError(errors.New("name an agent and an action; mco plugin doc lists them"))
	}
	inputs, err := parseInputs(append(opts.inputs, args...))
	if err != nil {
		return usageError(err)
	}
	req := client.Request{Agent: opts.agent, Action: opts.action, Inputs: inputs}
	return a.call(ctx, opts.call, req, a.streamed())
}
