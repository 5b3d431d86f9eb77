package mco

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

// coreCommands returns rpc, ping and find.
func coreCommands(a *app) []*cobra.Command {
	return []*cobra.Command{rpcCommand(a), pingCommand(a), findCommand(a)}
}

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

func pingCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "ping", Short: "Time each node's answer, and name those that are down", Args: takes(0, 0)}
	graph := cmd.Flags().BoolP("graph", "g", false, "draw the spread of the times")
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.call(cmd.Context(), flags, client.Request{Agent: client.PingAgent, Action: client.PingAction}, a.pingView(*graph))
	}
	return cmd
}

func (a *app) pingView(graph bool) view {
	var times []time.Duration
	var total time.Duration
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	return view{
		noTotals: true,
		result: func(r client.Result) {
			if r.Outcome == client.OK {
				times, total = append(times, r.Elapsed), total+r.Elapsed
				fmt.Fprintf(a.stdout, "%-40s time=%.2f ms\n", r.Sender, ms(r.Elapsed))
			}
		},
		finish: func(s client.Summary) {
			text := a.stdout.paint(bold, "---- ping statistics ----") + fmt.Sprintf("\n%d replies", s.Counts[client.OK])
			if len(times) > 0 {
				text += fmt.Sprintf(" max: %.2f min: %.2f avg: %.2f", ms(slices.Max(times)), ms(slices.Min(times)), ms(total)/float64(len(times)))
			}
			if text += "\n"; len(s.NotOK) > 0 {
				text += count(s.Targets, "node") + ": " + strings.Join(a.counts(s.Counts), ", ") + "\n"
			}
			if graph && len(times) > 0 {
				text += "\n" + a.histogram(times)
			}
			_ = a.paragraph(text) // The exit code is about the nodes.
		},
	}
}

func (a *app) histogram(times []time.Duration) string {
	low := slices.Min(times)
	counts := make([]int, min(10, len(times)))
	step := (slices.Max(times)-low)/time.Duration(len(counts)) + 1
	for _, t := range times {
		counts[(t-low)/step]++
	}
	var b strings.Builder
	for i, n := range counts {
		line := fmt.Sprintf("%12s %5d %s", elapsed(low+time.Duration(i)*step), n, a.stdout.paint(cyan, bar(n, slices.Max(counts), 40)))
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

func findCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "find", Short: "List the connected nodes that match a filter", Args: takes(0, 0),
		Example: `  mco find -F os.family=Debian -C role::web
  mco find -S "processorcount>=8 and not /^postgres/"`,
	}
	flags := addSelectFlags(cmd)
	asJSON := cmd.Flags().BoolP("json", "j", false, "print a JSON array of names")
	// MCollective's find took these, and scripts pass them.
	cmd.Flags().VarP(durationFlag{new(time.Duration)}, "timeout", "t", "")
	cmd.Flags().Bool("no-progress", false, "")
	cmd.Flags().Bool("sort", false, "")
	for _, name := range []string{"timeout", "no-progress", "sort"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		sel, err := a.selection(ctx, flags)
		if err != nil {
			return err
		}
		c, err := a.connect(ctx)
		if err != nil {
			return err
		}
		found, err := c.Find(ctx, sel)
		if err != nil {
			return err
		}
		for _, r := range found.Unsure {
			a.warn(fmt.Sprintf("%s could not say whether it matches (%s): %s", r.Sender, r.Outcome, r.Message))
		}
		if len(found.Down) > 0 && !a.quiet && (a.stderr.terminal || a.verbose) {
			a.warn(fmt.Sprintf("left out %s: %s", count(len(found.Down), "down node"), someOf(found.Down)))
		}
		switch {
		case len(found.Nodes) == 0:
			return errors.New("no connected node matched")
		case *asJSON:
			return a.printJSON(found.Nodes)
		}
		_, err = fmt.Fprintln(a.stdout, strings.Join(found.Nodes, "\n"))
		return err
	}
	return cmd
}
