package mco

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type checkReply struct {
	State    string                `json:"state"`
	Output   string                `json:"output"`
	Commands map[string]checkReply `json:"commands"`
}

// checksView prints a monitoring plugin's status line, then the output of the checks that were not
// OK.
func (a *app) checksView(name, display string) view {
	everything := a.verbose || display != ""
	v := a.grouped(func(r client.Result) string {
		reply := decode[checkReply](r)
		if reply.Commands == nil {
			return reply.Output
		}
		var rows [][2]string
		for _, check := range slices.Sorted(maps.Keys(reply.Commands)) {
			if c := reply.Commands[check]; everything || c.State != checkOK.String() {
				rows = append(rows, [2]string{check, strings.TrimSpace(c.State + "  " + c.Output)})
			}
		}
		return labelled(rows)
	})
	add, details := v.result, v.finish
	v.noAggregates, v.noTotals, v.groups = true, true, false
	v.result = func(r client.Result) {
		if everything || r.Outcome != client.OK {
			add(r)
		}
	}
	v.finish = func(s client.Summary) {
		worst, nodes := tallyChecks(s)
		var counts, data []string
		for state, n := range nodes {
			label := strings.ToLower(checkState(state).String())
			data = append(data, fmt.Sprintf("%s=%d", label, n))
			if n > 0 {
				counts = append(counts, fmt.Sprintf("%d %s", n, label))
			}
		}
		colour := [...]style{green, yellow, red, yellow}[worst]
		line := fmt.Sprintf("%s: %s on %s: %s", a.stdout.paint(colour, worst.String()),
			printable.Line(name), count(s.Targets, "node"), strings.Join(counts, ", "))
		if !a.stdout.terminal {
			line += " | " + strings.Join(data, " ")
		}
		fmt.Fprintln(a.stdout, line)
		details(s)
	}
	return v
}
