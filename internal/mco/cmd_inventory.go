package mco

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/internal/base/printable"
)

func inventoryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "inventory NODE", Short: "Show a node's daemon, agents, classes and facts", Args: takes(0, 1),
		Example: "  mco inventory web01.example.com\n  mco inventory --list-collectives",
	}
	var list bool
	var graph string
	own := cmd.Flags()
	own.BoolVar(&list, "list-collectives", false, "count the nodes in each collective (--lc)")
	own.Var(wordFlag{&graph}, "collective-graph", "write the collectives' members to this `FILE`, for Graphviz (--cg)")
	own.BoolVar(&list, "lc", false, "")
	own.Var(wordFlag{&graph}, "cg", "")
	own.Func("script", "", func(string) error {
		return errors.New("reports in Ruby are not run; mco rpc rpcutil inventory --json gives their data")
	})
	for _, name := range []string{"lc", "cg", "script"} {
		own.Lookup(name).Hidden = true
	}
	flags := addCallFlags(cmd)
	cmd.ValidArgsFunction = a.completeNodes
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch collectives := list || graph != ""; {
		case collectives == (len(args) == 1):
			return usageError(cmd, errors.New("name one node, or else give --list-collectives or --collective-graph"))
		case graph != "" && (flags.machine() || flags.onlyErrors):
			return usageError(cmd, errors.New("--collective-graph cannot go with --json, --jsonl or --only-errors"))
		case collectives:
			return a.showCollectives(cmd.Context(), flags, graph)
		}
		return a.showInventory(cmd.Context(), flags, args[0])
	}
	return cmd
}

func (a *app) showCollectives(ctx context.Context, flags *callFlags, graph string) error {
	var edges []string
	err := a.call(ctx, flags, client.Request{Agent: utilityAgent, Action: "collective_info"}, a.tallyView("Collectives", func(r client.Result) []string {
		names := decode[inventory](r).Collectives
		for _, name := range names {
			edges = append(edges, fmt.Sprintf("  %q -- %q;\n", "collective "+name, r.Sender))
		}
		return names
	}))
	if graph != "" && len(edges) > 0 {
		slices.Sort(edges)
		if err := os.WriteFile(graph, []byte("graph {\n"+strings.Join(edges, "")+"}\n"), 0o644); err != nil {
			return err
		}
	}
	return err
}

// An inventory is what the actions inventory and daemon_stats reply.
type inventory struct {
	Version        string
	MainCollective string `json:"main_collective"`
	Collectives    []string
	Agents         []string
	Inactive       map[string]string `json:"inactive_agents"`
	DataFunctions  []string          `json:"data_plugins"`
	Classes        []string
	Problems       []string
	Facts          facts.Set
}

type daemonStats struct {
	PID                                             int
	ConfigFile                                      string
	StartTime                                       int64
	Total, Unvalidated, TTLExpired, Denied, Replies uint64
}

func (a *app) showInventory(ctx context.Context, flags *callFlags, node string) error {
	sel, err := a.selection(ctx, flags.selectFlags)
	if err == nil {
		err = a.lock(ctx, flags.lock)
	}
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	session := c.Session(utilityAgent+" inventory", utilityAgent+" daemon_stats")
	req := client.Request{Agent: utilityAgent, Action: "inventory", Selection: client.Selection{Nodes: []string{node}}}
	flags.apply(&req, sel)
	plan, err := session.Prepare(ctx, req)
	if err != nil {
		return err
	}
	var reply client.Result
	summary, err := a.run(ctx, flags, &req, plan, view{
		noTotals: true,
		result:   func(r client.Result) { reply = r },
		finish: func(client.Summary) {
			if reply.Outcome == client.OK {
				_ = a.paragraph(a.inventoryText(node, decode[inventory](reply), a.daemonRows(ctx, session, req))) // The exit code is about the node.
			}
		},
	})
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// daemonRows describes the daemon of req's node. A policy may allow the
// inventory alone, so a failure is a warning.
func (a *app) daemonRows(ctx context.Context, session *client.Session, req client.Request) [][]string {
	var reply client.Result
	req.Action, req.NoRecord = "daemon_stats", true
	if _, err := session.Call(ctx, req, client.Observer{Result: func(r client.Result) { reply = r }}); err != nil {
		reply.Message = err.Error()
	}
	if reply.Outcome != client.OK {
		a.warn("no statistics of the daemon: " + reply.Message)
		return nil
	}
	s := decode[daemonStats](reply)
	return [][]string{
		{"Started", time.Unix(s.StartTime, 0).Format("2006-01-02 15:04:05 MST")},
		{"Process", fmt.Sprint(s.PID)},
		{"Configuration", s.ConfigFile},
		{"Requests", fmt.Sprintf("%d received, %d answered, %d denied, %d expired, %d not verified", s.Total, s.Replies, s.Denied, s.TTLExpired, s.Unvalidated)},
	}
}

func (a *app) inventoryText(node string, in inventory, daemon [][]string) string {
	daemon = append([][]string{{"Version", in.Version}, {"Collectives", strings.Join(in.Collectives, ", ")}, {"Main collective", in.MainCollective}}, daemon...)
	var inactive, problems [][]string
	for _, name := range slices.Sorted(maps.Keys(in.Inactive)) {
		inactive = append(inactive, []string{name, in.Inactive[name]})
	}
	for _, problem := range in.Problems {
		problems = append(problems, []string{problem})
	}
	var known strings.Builder
	for name, value := range in.Facts.All() {
		writeFact(&known, name, value)
	}
	names := func(list []string) string { return wrapNames(list, "", a.stdout.width()-4) }
	return a.stdout.paint(bold, "Inventory for "+printable.Line(node)+":") + "\n" +
		a.titled("Daemon:", columns(daemon)) +
		a.titled("Agents:", names(in.Agents)) +
		a.titled("Inactive agents:", columns(inactive)) +
		a.titled("Data functions:", names(in.DataFunctions)) +
		a.titled("Classes:", names(in.Classes)) +
		a.titled("Facts:", known.String()) +
		a.titled("Problems:", columns(problems))
}

// writeFact gives each value of a map its own line, under the path that a filter would use.
func writeFact(b *strings.Builder, path string, value facts.Value) {
	if value.Kind() != facts.Map || value.Len() == 0 {
		b.WriteString(printable.Line(path+" => "+value.String()) + "\n")
		return
	}
	for key, inner := range value.All() {
		// The limit keeps a node from multiplying one long key by its many values.
		writeFact(b, fmt.Sprintf("%.200s.%s", path, key), inner)
	}
}
