package mco

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// nodesCommand returns "nodes", which alone is "nodes list".
func nodesCommand(a *app) *cobra.Command {
	cmd := nodesListCommand(a)
	cmd.Use, cmd.Short = "nodes [list|forget]", "List the roster, down nodes included, or forget nodes"
	cmd.AddCommand(nodesListCommand(a), nodesForgetCommand(a))
	return cmd
}

func nodesListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List the roster, down nodes included", Args: takes(0, 0),
		Example: "  mco nodes list -F role=web\n  mco nodes list --down",
	}
	asJSON := addJSONFlag(cmd)
	onlyDown := cmd.Flags().Bool("down", false, "list only the nodes that are down")
	flags := addSelectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sel, err := a.selection(cmd.Context(), flags)
		if err != nil {
			return err
		}
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		nodes, err := c.Nodes(cmd.Context(), sel)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(n client.Node) bool { return *onlyDown && n.Connected })
		if *asJSON {
			return a.printJSON(append([]client.Node{}, nodes...))
		}
		_, err = fmt.Fprint(a.stdout, a.roster(nodes))
		return err
	}
	return cmd
}

func (a *app) roster(nodes []client.Node) string {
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
			a.warn(fmt.Sprintf("%d connections claim to be %s (%s); give each host its own identity", n.Connections, n.Identity, strings.Join(n.Addresses, ", ")))
		}
		if !n.Since.IsZero() {
			since = n.Since.Local().Format(time.DateTime)
		}
		row := []string{n.Identity, state, since, n.Version, strings.Join(n.Collectives, ","), n.Broker, strings.Join(n.Addresses, ","), strings.Join(n.Agents, ",")}
		rows = append(rows, row[:len(rows[0])])
	}
	return fmt.Sprintf("%s\n%s: %d up, %d down\n", a.headedColumns(rows), count(len(nodes), "node"), up, len(nodes)-up)
}

func nodesForgetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "forget NODE...", Short: "Remove down nodes from the roster, as an administrator", Args: takes(1, -1),
		ValidArgsFunction: a.completeNodes,
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		done, err := c.Forget(cmd.Context(), names...)
		if err != nil {
			return err
		}
		for _, name := range done.Connected {
			a.warn(name + " is connected, so it stays; stop its daemon first")
		}
		for _, name := range done.Unknown {
			a.warn(name + " is not in the roster")
		}
		if *asJSON {
			err = a.printJSON(done)
		} else if len(done.Forgotten) > 0 {
			_, err = fmt.Fprintln(a.stdout, "Forgot", printable.Line(strings.Join(done.Forgotten, " ")))
		}
		if err == nil && len(done.Connected)+len(done.Unknown) > 0 {
			return exitCode(2)
		}
		return err
	}
	return cmd
}
