package mco

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/table"
)

func newFirewallCommand(a *app) *cobra.Command {
	return parent("firewall", "Allow and drop traffic on nodes",
		newFirewallRuleCommand(a, "add", "Add rules; one that cuts a node off from its broker is undone"),
		newFirewallRuleCommand(a, "remove", "Remove rules"),
		newFirewallListCommand(a),
	)
}

// ruleLabels are the words that introduce the rules in a reply to add or remove.
type ruleLabels struct{ changed, wouldChange, unchanged string }

type firewallRuleOptions struct {
	actionOptions
	action string
}

// newFirewallRuleCommand returns the add or the remove command.
func newFirewallRuleCommand(a *app, action, short string) *cobra.Command {
	opts := firewallRuleOptions{action: action}
	cmd := &cobra.Command{
		Use:   action + " allow|drop",
		Short: short,
		Example: "  mco firewall " + action + " drop --port 5432 -C postgres\n" +
			"  mco firewall " + action + " allow --port 5432 --hosts 10.1.0.0/16 -C postgres",
		Args:      takes(1, 1),
		ValidArgs: []string{"allow", "drop"},
		RunE:      runWith(a, &opts, runFirewallRule),
	}
	opts.addFlags(cmd)
	in := opts.inputs
	in.addText("direction", "", "direction", "which `WAY` connections go: in to the node (the default) or out of it")
	in.addText("protocol", "", "protocol", "the `NAME` tcp, udp, icmp or any (default: tcp with a port, else any)")
	const portUsage = "the destination `PORT`, or a range such as 8000-8100 (default: all)"
	cmd.Flags().Func("port", portUsage, func(text string) error {
		if in.values["port_range"] != nil {
			return fmt.Errorf("a rule has one port or range; run %s once for each", cmd.CommandPath())
		}
		in.set("port_range", text)
		return nil
	})
	in.addList("hosts", "the other end: `ADDRESSES` and networks, between commas (default: anywhere)")
	if action == "add" {
		in.addText("comment", "", "comment", "`TEXT` to keep with the rule")
	}
	in.addNoop()
	return cmd
}

func runFirewallRule(ctx context.Context, a *app, opts firewallRuleOptions, args []string) error {
	opts.inputs.set("verdict", args[0])
	v := a.firewallRuleView(opts.action, opts.inputs.noop())
	return a.callAction(ctx, opts.actionOptions, "firewall", opts.action, v)
}

func (a *app) firewallRuleView(action string, noop bool) view {
	labels := ruleLabels{changed: "Added", wouldChange: "Would add", unchanged: "Already there"}
	if action == "remove" {
		labels = ruleLabels{changed: "Removed", wouldChange: "Would remove", unchanged: "Not there"}
	}
	return a.successes(func(r client.Result) string {
		reply := decode[struct {
			Changed bool
			Rules   []string
		}](r)
		label := labels.unchanged
		if reply.Changed && noop {
			label = labels.wouldChange
		} else if reply.Changed {
			label = labels.changed
		}
		return labelled([][2]string{{label, strings.Join(reply.Rules, "\n")}})
	})
}

func newFirewallListCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the rules, in the order that they are tried",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runFirewallList),
	}
	opts.addFlags(cmd)
	return cmd
}

func runFirewallList(ctx context.Context, a *app, opts actionOptions, _ []string) error {
	return a.callAction(ctx, opts, "firewall", "list", a.grouped(describeRules))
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
		ports := cmp.Or(rule.Ports, "all")
		host := cmp.Or(rule.Host, "anywhere")
		rows = append(rows, []string{rule.Direction, rule.Verdict, rule.Protocol, ports, host, rule.Comment})
	}
	return table.Format(rows)
}
