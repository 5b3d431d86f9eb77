package mco

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/table"
)

func newNettestCommand(a *app) *cobra.Command {
	ping := newNettestActionCommand(a, "ping HOST", "Time an ICMP echo from each node", "fqdn")
	ping.Example = "  mco nettest ping 10.0.0.1 -F rack=a1"
	connect := newNettestActionCommand(a, "connect HOST PORT", "Time a TCP connection from each node", "fqdn", "port")
	connect.Example = "  mco nettest connect db1.example.com 5432 -C app"
	return parent("nettest", "Test what nodes can reach", ping, connect)
}

type nettestOptions struct {
	actionOptions
	action    string
	argInputs []string // The input that each argument sets.
}

func newNettestActionCommand(a *app, use, short string, argInputs ...string) *cobra.Command {
	opts := nettestOptions{action: strings.Fields(use)[0], argInputs: argInputs}
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  takes(len(argInputs), len(argInputs)),
		RunE:  runWith(a, &opts, runNettest),
	}
	opts.addFlags(cmd)
	opts.inputs.addText("wait", "", "timeout", "how many `SECONDS` each node waits for an answer (default 5)")
	return cmd
}

func runNettest(ctx context.Context, a *app, opts nettestOptions, args []string) error {
	for i, input := range opts.argInputs {
		opts.inputs.set(input, args[i])
	}
	return a.callAction(ctx, opts.actionOptions, "nettest", opts.action, a.nettestView())
}

// nettestView lists the nodes that got an answer, the slowest last.
func (a *app) nettestView() view {
	type timing struct {
		node string
		ms   float64
	}
	var times []timing
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			if r.Outcome == client.OK {
				reply := decode[struct {
					RTT     float64 `json:"rtt"`
					Seconds float64 `json:"connect_time"`
				}](r)
				times = append(times, timing{r.Sender, cmp.Or(reply.RTT, reply.Seconds*1000)})
			}
		},
		finish: func(client.Summary) {
			if len(times) == 0 {
				return
			}
			slices.SortFunc(times, func(x, y timing) int {
				return cmp.Or(cmp.Compare(x.ms, y.ms), strings.Compare(x.node, y.node))
			})
			width, total, slowest := 0, 0.0, times[len(times)-1].ms
			for _, t := range times {
				width = max(width, table.Width(t.node))
				total += t.ms
			}
			for _, t := range times {
				line := fmt.Sprintf("%s %10.3f ms", table.PadRight(t.node, width), t.ms)
				if a.stdout.terminal && slowest > 0 {
					line += "  " + a.stdout.paint(cyan, bar(int(t.ms/slowest*1000), 1000, 20))
				}
				fmt.Fprintln(a.stdout, line)
			}
			fmt.Fprintf(a.stdout, "\nmin %.3f ms, average %.3f ms, max %.3f ms\n",
				times[0].ms, total/float64(len(times)), slowest)
		},
	}
}
