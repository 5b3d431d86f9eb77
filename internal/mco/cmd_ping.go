package mco

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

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
