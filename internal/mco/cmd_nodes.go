package mco

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// newNodesCommand returns "nodes". Without a subcommand it acts as "nodes list".
func newNodesCommand(a *app) *cobra.Command {
	cmd := newNodesListCommand(a)
	cmd.Use = "nodes [list|forget]"
	cmd.Short = "List nodes and their facts, down ones included, or forget nodes"
	cmd.AddCommand(newNodesListCommand(a), newNodesForgetCommand(a))
	return cmd
}

type nodesListOptions struct {
	targets        *selectFlags
	inventory      inventoryFlags
	onlyDown, json bool
}

func newNodesListCommand(a *app) *cobra.Command {
	var opts nodesListOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the roster, down nodes included",
		Example: `  mco nodes list -F role=web
  mco nodes list --down
  mco nodes --facts role,os.release.full --sort-by os.release.full
  mco nodes --facts role,datacenter --format ansible`,
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runNodesList),
	}
	addJSONFlag(cmd, &opts.json)
	cmd.Flags().BoolVar(&opts.onlyDown, "down", false, "list only the nodes that are down")
	opts.inventory.add(cmd)
	addReasonFlag(cmd)
	opts.targets = addSelectFlags(cmd)
	return cmd
}

func runNodesList(ctx context.Context, a *app, opts nodesListOptions, _ []string) error {
	sel, err := a.selection(ctx, opts.targets)
	if err != nil {
		return err
	}
	if opts.inventory.isSet() {
		return a.listInventory(ctx, opts, sel)
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	nodes, err := c.Nodes(ctx, sel)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(n client.Node) bool { return opts.onlyDown && n.Connected })
	if opts.json {
		return a.printJSON(append([]client.Node{}, nodes...))
	}
	_, err = fmt.Fprint(a.stdout, a.rosterText(nodes))
	return err
}

func (a *app) rosterText(nodes []client.Node) string {
	if len(nodes) == 0 {
		return "0 nodes\n"
	}
	rows := [][]string{{"NODE", "STATE", "SINCE", "VERSION", "COLLECTIVES"}}
	if a.verbose {
		rows[0] = append(rows[0], "BROKER", "ADDRESS", "AGENTS")
	}
	up := 0
	for _, n := range nodes {
		state, since := "down", "-"
		if n.Connected {
			state = "up"
			up++
		}
		if n.Connections > 1 {
			state = fmt.Sprintf("up x%d", n.Connections)
			a.warnOfClones(n)
		}
		if !n.Since.IsZero() {
			since = n.Since.Local().Format(time.DateTime)
		}
		row := []string{
			n.Identity,
			state,
			since,
			n.Version,
			strings.Join(n.Collectives, ","),
			n.Broker,
			strings.Join(n.Addresses, ","),
			strings.Join(n.Agents, ","),
		}
		rows = append(rows, row[:len(rows[0])])
	}
	return a.headedTable(rows) + "\n" + upAndDown(len(nodes), up)
}

func (a *app) warnOfClones(n client.Node) {
	a.warn(fmt.Sprintf("%d connections claim to be %s (%s); give each host its own identity",
		n.Connections, n.Identity, strings.Join(n.Addresses, ", ")))
}

func upAndDown(total, up int) string {
	return fmt.Sprintf("%s: %d up, %d down\n", count(total, "node"), up, total-up)
}

func newNodesForgetCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:               "forget NODE...",
		Short:             "Remove down nodes from the roster, as an administrator",
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeNodes,
		RunE:              runWith(a, &opts, runNodesForget),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runNodesForget(ctx context.Context, a *app, opts jsonOptions, names []string) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	result, err := c.Forget(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range result.Connected {
		a.warn(name + " is connected, so it stays; stop its daemon first")
	}
	for _, name := range result.Unknown {
		a.warn(name + " is not in the roster")
	}
	if opts.json {
		err = a.printJSON(result)
	} else if len(result.Forgotten) > 0 {
		_, err = fmt.Fprintln(a.stdout, "Forgot", printable.Line(strings.Join(result.Forgotten, " ")))
	}
	if err == nil && len(result.Connected)+len(result.Unknown) > 0 {
		return exitCode(2)
	}
	return err
}
