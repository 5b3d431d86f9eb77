package mco

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func iptablesCommand(a *app) *cobra.Command {
	command := func(use, short string, describe func(client.Result) string) *cobra.Command {
		arguments := strings.Count(use, " ")
		cmd := &cobra.Command{Use: use, Short: short, Args: takes(arguments, arguments)}
		in := newInputFlags(cmd)
		var silent bool
		if strings.HasSuffix(cmd.Name(), "block") {
			in.toggle("noop", noopUsage)
			cmd.Flags().BoolVarP(&silent, "silent", "s", false, "do not wait for the results, as --detach")
		}
		flags := addCallFlags(cmd)
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			for _, address := range args {
				in.set("ipaddr", address)
			}
			req := in.request("iptables", cmd.Name())
			req.Detach = silent
			return a.call(cmd.Context(), flags, req, a.successes(describe))
		}
		return cmd
	}
	return parent("iptables", "Block single addresses on nodes",
		command("block ADDRESS", "Drop every packet from an address", textOutput("output")),
		command("unblock ADDRESS", "Remove an address's block", textOutput("output")),
		command("isblocked ADDRESS", "Say where an address is blocked", func(r client.Result) string {
			if decode[struct{ Blocked bool }](r).Blocked {
				return "Blocked"
			}
			return "Not blocked"
		}),
		command("listblocked", "List the blocked addresses", func(r client.Result) string {
			return cmp.Or(strings.Join(decode[struct{ Blocked []string }](r).Blocked, "\n"), "None")
		}),
	)
}
