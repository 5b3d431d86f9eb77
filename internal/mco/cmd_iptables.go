package mco

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func newIptablesCommand(a *app) *cobra.Command {
	return parent("iptables", "Block single addresses on nodes",
		newIptablesActionCommand(a, "block ADDRESS", "Drop every packet from an address", textOutput("output")),
		newIptablesActionCommand(a, "unblock ADDRESS", "Remove an address's block", textOutput("output")),
		newIptablesActionCommand(a, "isblocked ADDRESS", "Say where an address is blocked", describeIsBlocked),
		newIptablesActionCommand(a, "listblocked", "List the blocked addresses", describeBlockedList),
	)
}

type iptablesOptions struct {
	actionOptions
	action   string
	describe describer
	silent   bool
}

// newIptablesActionCommand returns the command for one action. use is the action's name, followed by
// ADDRESS if it takes one.
func newIptablesActionCommand(a *app, use, short string, describe describer) *cobra.Command {
	words := strings.Fields(use)
	opts := iptablesOptions{action: words[0], describe: describe}
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  takes(len(words)-1, len(words)-1),
		RunE:  runWith(a, &opts, runIptables),
	}
	opts.addFlags(cmd)
	if opts.action == "block" || opts.action == "unblock" {
		opts.inputs.addNoop()
		cmd.Flags().BoolVarP(&opts.silent, "silent", "s", false, "do not wait for the results, as --detach")
	}
	return cmd
}

func runIptables(ctx context.Context, a *app, opts iptablesOptions, args []string) error {
	if len(args) == 1 {
		opts.inputs.set("ipaddr", args[0])
	}
	if opts.silent {
		opts.call.given.Detach = true
	}
	v := a.successes(opts.describe)
	if opts.action == "isblocked" {
		v = a.isBlockedView()
	}
	return a.callAction(ctx, opts.actionOptions, "iptables", opts.action, v)
}

func (a *app) isBlockedView() view {
	return a.statusLines(a.successes(describeIsBlocked), nameOnRight, func(r client.Result) string {
		return strconv.FormatBool(decode[struct{ Blocked bool }](r).Blocked)
	})
}

func describeIsBlocked(r client.Result) string {
	if decode[struct{ Blocked bool }](r).Blocked {
		return "Blocked"
	}
	return "Not blocked"
}

func describeBlockedList(r client.Result) string {
	addresses := decode[struct{ Blocked []string }](r).Blocked
	return cmp.Or(strings.Join(addresses, "\n"), "None")
}
