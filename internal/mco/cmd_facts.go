package mco

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

const utilityAgent = "rpcutil"

func factsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "facts FACT", Short: "Count the values of a fact across the fleet", Args: takes(1, 1),
		Example: "  mco facts os.family\n  mco facts kernelrelease -C role::web -v",
	}
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req := client.Request{Agent: utilityAgent, Action: "get_fact", Inputs: agents.Inputs{"fact": agents.Text(args[0])}}
		return a.call(cmd.Context(), flags, req, a.tallyView("Report for fact: "+args[0], func(r client.Result) []string {
			value := decode[struct{ Value json.RawMessage }](r).Value
			var text string
			switch {
			case isNull(value):
				text = notSet
			case json.Unmarshal(value, &text) != nil || text == "":
				text = string(value)
			}
			return []string{text}
		}))
	}
	return cmd
}

// tallyView counts the nodes that gave each value, with bars on a terminal and
// the nodes' names under --verbose.
func (a *app) tallyView(title string, values func(client.Result) []string) view {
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
				_ = a.paragraph(a.stdout.paint(bold, printable.Line(title)) + "\n\n" + a.tally(nodes)) // The account reports a stdout that fails.
			}
		},
	}
}

func (a *app) tally(nodes map[string][]string) string {
	const widestColumn = 40
	most, width := 0, 0
	for value, names := range nodes {
		most, width = max(most, len(names)), max(width, min(widestColumn, len([]rune(printable.Line(value)))))
	}
	var b strings.Builder
	for _, value := range slices.Sorted(maps.Keys(nodes)) {
		names := nodes[value]
		// Scripts written for MCollective look for "found N times", also when N is 1.
		found := fmt.Sprintf("found %d times", len(names))
		if a.stdout.terminal {
			found = fmt.Sprintf("%-*s  %s", len(fmt.Sprintf("found %d times", most)), "found "+count(len(names), "time"),
				a.stdout.paint(cyan, bar(len(names), most, max(5, min(30, a.stdout.width()-width-28)))))
		}
		fmt.Fprintf(&b, "    %-*s  %s\n", width, printable.Line(value), found)
		if a.verbose {
			slices.Sort(names)
			b.WriteString(wrapNames(names, "        ", a.stdout.width()))
		}
	}
	return b.String()
}
