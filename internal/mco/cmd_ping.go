package mco

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

type pingOptions struct {
	graph bool
	call  *callFlags
}

func newPingCommand(a *app) *cobra.Command {
	var opts pingOptions
	cmd := &cobra.Command{
		Use:   "ping",
		Short: "Time each node's answer, and name those that are down",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runPing),
	}
	cmd.Flags().BoolVarP(&opts.graph, "graph", "g", false, "draw a histogram of the times")
	opts.call = addCallFlags(cmd)
	return cmd
}

func runPing(ctx context.Context, a *app, opts pingOptions, _ []string) error {
	req := client.Request{Agent: client.PingAgent, Action: client.PingAction}
	return a.call(ctx, opts.call, req, a.pingView(opts.graph))
}

func (a *app) pingView(graph bool) view {
	var times []time.Duration
	var total time.Duration
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	return view{
		noTotals: true,
		result: func(r client.Result) {
			if r.Outcome == client.OK {
				times = append(times, r.Elapsed)
				total += r.Elapsed
				fmt.Fprintf(a.stdout, "%-40s time=%.2f ms\n", r.Sender, ms(r.Elapsed))
			}
		},
		finish: func(s client.Summary) {
			text := a.stdout.paint(bold, "---- ping statistics ----") + fmt.Sprintf("\n%d replies", s.Counts[client.OK])
			if len(times) > 0 {
				average := ms(total) / float64(len(times))
				text += fmt.Sprintf(" max: %.2f min: %.2f avg: %.2f", ms(slices.Max(times)), ms(slices.Min(times)), average)
			}
			text += "\n"
			if len(s.NotOK) > 0 {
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
		drawn := a.stdout.paint(cyan, bar(n, slices.Max(counts), 40))
		line := fmt.Sprintf("%12s %5d %s", elapsed(low+time.Duration(i)*step), n, drawn)
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}
