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
		Use:     "facts FACT...",
		Short:   "Count the values of facts across the fleet",
		Example: "  mco facts os.family\n  mco facts kernelrelease -C role::web -v\n  mco facts role datacenter",
		Args:    takes(1, -1),
		RunE:    runWith(a, &opts, runFacts),
	}
	opts.addFlags(cmd)
	return cmd
}

func runFacts(ctx context.Context, a *app, opts actionOptions, args []string) error {
	if len(args) > 1 {
		return a.countSeveralFacts(ctx, opts, args)
	}
	opts.inputs.set("fact", args[0])
	v := a.factView(args[0], func(r client.Result) json.RawMessage {
		return decode[struct{ Value json.RawMessage }](r).Value
	})
	return a.callAction(ctx, opts, utilityAgent, "get_fact", v)
}

// countSeveralFacts makes one call, and prints a report for each fact.
func (a *app) countSeveralFacts(ctx context.Context, opts actionOptions, paths []string) error {
	if err := client.CheckFactPaths(paths); err != nil {
		return usageError(err)
	}
	opts.inputs.set("facts", strings.Join(paths, ","))
	var latest map[string]json.RawMessage // The values of the reply that is being counted.
	var reports []view
	var columns []string
	for _, path := range paths {
		reports = append(reports, a.factView(path, func(client.Result) json.RawMessage { return latest[path] }))
		columns = append(columns, "values."+path)
	}
	if t := &opts.call.table; t.isSet() && len(t.columns) == 0 {
		t.columns = columns
	}
	return a.callAction(ctx, opts, utilityAgent, "get_facts", view{
		noAggregates: true,
		result: func(r client.Result) {
			latest = decode[struct{ Values map[string]json.RawMessage }](r).Values
			for _, report := range reports {
				report.result(r)
			}
		},
		finish: func(s client.Summary) {
			for _, report := range reports {
				report.finish(s)
			}
		},
	})
}

func (a *app) factView(path string, value func(client.Result) json.RawMessage) view {
	return a.valueCountsView("Report for fact: "+path, func(r client.Result) []string { return []string{factText(value(r))} })
}

// factText returns a fact's value: text without its quotes, and anything else as JSON.
func factText(value json.RawMessage) string {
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
