package mco

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

const noopUsage = "report what would change, and change nothing"

func firewallCommand(a *app) *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the rules, in the order that they are tried", Args: takes(0, 0)}
	flags := addCallFlags(list)
	list.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.call(cmd.Context(), flags, client.Request{Agent: "firewall", Action: "list"}, a.grouped(describeRules))
	}
	return parent("firewall", "Allow and drop traffic on nodes",
		ruleCommand(a, "add", "Add rules; one that cuts a node off from its broker is undone", [3]string{"Added", "Would add", "Already there"}),
		ruleCommand(a, "remove", "Remove rules", [3]string{"Removed", "Would remove", "Not there"}),
		list,
	)
}

// ruleCommand's wording is for a change, a change under --noop, and no change.
func ruleCommand(a *app, action, short string, wording [3]string) *cobra.Command {
	cmd := &cobra.Command{
		Use: action + " allow|drop", Short: short, Args: takes(1, 1), ValidArgs: []string{"allow", "drop"},
		Example: fmt.Sprintf("  mco firewall %s drop --port 5432 -C postgres\n  mco firewall %[1]s allow --port 5432 --hosts 10.1.0.0/16 -C postgres", action),
	}
	in := newInputFlags(cmd)
	in.text("direction", "direction", "which `WAY` connections go: in to the node (the default) or out of it")
	in.text("protocol", "protocol", "the `NAME` tcp, udp, icmp or any (default: tcp with a port, else any)")
	var ports *string
	cmd.Flags().Func("port", "the destination `PORT`, or a range such as 8000-8100 (default: all)", func(text string) error {
		if ports != nil {
			return fmt.Errorf("a rule has one port or range; run %s once for each", cmd.CommandPath())
		}
		ports = &text
		in.set("port_range", text)
		return nil
	})
	in.list("hosts", "hosts", "the other end: `ADDRESSES` and networks, between commas (default: anywhere)")
	if action == "add" {
		in.text("comment", "comment", "`TEXT` to keep with the rule")
	}
	in.toggle("noop", noopUsage)
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in.set("verdict", args[0])
		return a.call(cmd.Context(), flags, in.request("firewall", action), a.successes(func(r client.Result) string {
			reply := decode[struct {
				Changed bool
				Rules   []string
			}](r)
			label := wording[2]
			if reply.Changed && in.noop() {
				label = wording[1]
			} else if reply.Changed {
				label = wording[0]
			}
			return labelled([][2]string{{label, strings.Join(reply.Rules, "\n")}})
		}))
	}
	return cmd
}

func describeRules(r client.Result) string {
	rules := decode[struct {
		Rules []struct{ Direction, Verdict, Protocol, Ports, Host, Comment string }
	}](r).Rules
	if len(rules) == 0 {
		if r.Outcome != client.OK {
			return ""
		}
		return "No rules"
	}
	rows := [][]string{{"DIRECTION", "VERDICT", "PROTOCOL", "PORTS", "HOST", "COMMENT"}}
	for _, rule := range rules {
		rows = append(rows, []string{rule.Direction, rule.Verdict, rule.Protocol, cmp.Or(rule.Ports, "all"), cmp.Or(rule.Host, "anywhere"), rule.Comment})
	}
	return columns(rows)
}
