package mco

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
)

const utilityAgent = "rpcutil"

func newFactsCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:     "facts FACT",
		Short:   "Count the values of a fact across the fleet",
		Example: "  mco facts os.family\n  mco facts kernelrelease -C role::web -v",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runFacts),
	}
	opts.addFlags(cmd)
	return cmd
}

func runFacts(ctx context.Context, a *app, opts actionOptions, args []string) error {
	opts.inputs.set("fact", args[0])
	v := a.valueCountsView("Report for fact: "+args[0], func(r client.Result) []string { return []string{factText(r)} })
	return a.callAction(ctx, opts, utilityAgent, "get_fact", v)
}

// factText returns the value in a get_fact reply: text without its quotes, and anything else as JSON.
func factText(r client.Result) string {
	value := decode[struct{ Value json.RawMessage }](r).Value
	if isNull(value) {
		return notSet
	}
	var text string
	if err := json.Unmarshal(value, &text); err != nil || text == "" {
		return string(value)
	}
	return text
}

// valueCountsView counts the nodes that gave each value, with bars on a terminal and
// the nodes' names under --verbose.
func (a *app) valueCountsView(title string, values func(client.Result) []string) view {
	nodes := map[string][]string{}
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			if r.Outcome == client.OK {
				for _, value := range values(r) {
					nodes[value] = append(nodes[value], r.Sender)
				}
			}
		},
		finish: func(client.Summary) {
			if len(nodes) > 0 {
				a.printBlock(a.stdout.paint(bold, printable.Line(title)) + "\n\n" + a.valueCounts(nodes))
			}
		},
	}
}

func (a *app) valueCounts(nodes map[string][]string) string {
	const widestColumn = 40
	most, width := 0, 0
	for value, names := range nodes {
		most = max(most, len(names))
		width = max(width, min(widestColumn, table.Width(printable.Line(value))))
	}
	var b strings.Builder
	for _, value := range slices.Sorted(maps.Keys(nodes)) {
		names := nodes[value]
		// Scripts written for MCollective look for "found N times", also when N is 1.
		found := fmt.Sprintf("found %d times", len(names))
		if a.stdout.terminal {
			foundWidth := len(fmt.Sprintf("found %d times", most))
			barWidth := max(5, min(30, a.stdout.width()-width-28))
			found = table.PadRight("found "+count(len(names), "time"), foundWidth) + "  " +
				a.stdout.paint(cyan, bar(len(names), most, barWidth))
		}
		fmt.Fprintf(&b, "    %s  %s\n", table.PadRight(printable.Line(value), width), found)
		if a.verbose {
			slices.Sort(names)
			b.WriteString(wrapNames(names, "        ", a.stdout.width()))
		}
	}
	return b.String()
}
