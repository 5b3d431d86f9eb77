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
	"example.org/muster/internal/base/table"
)

type inventoryOptions struct {
	listCollectives bool
	graphFile       string
	call            *callFlags
}

func newInventoryCommand(a *app) *cobra.Command {
	var opts inventoryOptions
	cmd := &cobra.Command{
		Use:               "inventory NODE",
		Short:             "Show a node's daemon, agents, classes and facts",
		Example:           "  mco inventory web01.example.com\n  mco inventory --list-collectives",
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeNodes,
		RunE:              runWith(a, &opts, runInventory),
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.listCollectives, "list-collectives", false, "count the nodes in each collective (--lc)")
	flags.Var(wordFlag{&opts.graphFile}, "collective-graph",
		"write the collectives' members to this `FILE`, for Graphviz (--cg)")
	// These flags are MCollective's.
	flags.BoolVar(&opts.listCollectives, "lc", false, "")
	flags.Var(wordFlag{&opts.graphFile}, "cg", "")
	flags.Func("script", "", func(string) error {
		return errors.New("reports in Ruby are not run; mco rpc rpcutil inventory --json gives their data")
	})
	for _, name := range []string{"lc", "cg", "script"} {
		flags.Lookup(name).Hidden = true
	}
	opts.call = addCallFlags(cmd)
	return cmd
}

func runInventory(ctx context.Context, a *app, opts inventoryOptions, args []string) error {
	wantsCollectives := opts.listCollectives || opts.graphFile != ""
	wantsNode := len(args) == 1
	switch {
	case wantsCollectives == wantsNode:
		return usageError(errors.New("name one node, or else give --list-collectives or --collective-graph"))
	case opts.graphFile != "" && (opts.call.machine() || opts.call.onlyErrors):
		return usageError(errors.New("--collective-graph cannot go with --json, --jsonl, a table or --only-errors"))
	case wantsCollectives:
		return a.showCollectives(ctx, opts.call, opts.graphFile)
	}
	return a.showInventory(ctx, opts.call, args[0])
}

func (a *app) showCollectives(ctx context.Context, flags *callFlags, graphFile string) error {
	var edges []string
	v := a.valueCountsView("Collectives", func(r client.Result) []string {
		names := decode[inventory](r).Collectives
		for _, name := range names {
			edges = append(edges, fmt.Sprintf("  %q -- %q;\n", "collective "+name, r.Sender))
		}
		return names
	})
	callErr := a.call(ctx, flags, client.Request{Agent: utilityAgent, Action: "collective_info"}, v)
	if graphFile != "" && len(edges) > 0 {
		slices.Sort(edges)
		if err := os.WriteFile(graphFile, []byte("graph {\n"+strings.Join(edges, "")+"}\n"), 0o644); err != nil {
			return err
		}
	}
	return callErr
}

// An inventory holds the outputs of rpcutil's inventory action.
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

// daemonStats holds the outputs of rpcutil's daemon_stats action.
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
	if err == nil {
		err = flags.checkOutput(&req, plan)
	}
	if err != nil {
		return err
	}
	var reply client.Result
	summary, err := a.run(ctx, flags, &req, plan, view{
		noTotals: true,
		result:   func(r client.Result) { reply = r },
		finish: func(client.Summary) {
			if reply.Outcome == client.OK {
				daemon := a.daemonRows(ctx, session, req)
				a.printBlock(a.inventoryText(node, decode[inventory](reply), daemon))
			}
		},
	})
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// daemonRows asks req's node for its daemon's statistics. A policy may allow inventory and deny
// daemon_stats, so a failure is only a warning.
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
		{"Requests", fmt.Sprintf("%d received, %d answered, %d denied, %d expired, %d not verified",
			s.Total, s.Replies, s.Denied, s.TTLExpired, s.Unvalidated)},
	}
}

func (a *app) inventoryText(node string, in inventory, daemon [][]string) string {
	daemon = slices.Concat([][]string{
		{"Version", in.Version},
		{"Collectives", strings.Join(in.Collectives, ", ")},
		{"Main collective", in.MainCollective},
	}, daemon)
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
		a.titled("Daemon:", table.Format(daemon)) +
		a.titled("Agents:", names(in.Agents)) +
		a.titled("Inactive agents:", table.Format(inactive)) +
		a.titled("Data functions:", names(in.DataFunctions)) +
		a.titled("Classes:", names(in.Classes)) +
		a.titled("Facts:", known.String()) +
		a.titled("Problems:", table.Format(problems))
}

// writeFact writes a fact. Each value of a map gets its own line, under the path that a filter
// would use.
func writeFact(b *strings.Builder, path string, value facts.Value) {
	if value.Kind() != facts.Map || value.Len() == 0 {
		b.WriteString(printable.Line(path+" => "+value.String()) + "\n")
		return
	}
	for key, inner := range value.All() {
		// The path is repeated for every value, so a limit keeps one long key from flooding the output.
		writeFact(b, fmt.Sprintf("%.200s.%s", path, key), inner)
	}
}
