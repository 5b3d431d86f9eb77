package mco

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
)

type puppetStatus struct {
	Message                   string
	Reason                    string `json:"disable_message"`
	Daemon                    bool   `json:"daemon_present"`
	Enabled, Applying, Idling bool
}

func describePuppet(r client.Result) string {
	status := decode[puppetStatus](r)
	if status.Reason != "" {
		return status.Message + "\nReason: " + status.Reason
	}
	return status.Message
}

func (a *app) puppetStatusView() view {
	return a.statusLines(a.successes(describePuppet), nameOnRight, textOutput("message"))
}

func (a *app) puppetCountView() view {
	var enabled, applying, daemons, idling int
	tally := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			if status := decode[puppetStatus](r); r.Outcome == client.OK {
				tally(&enabled, status.Enabled)
				tally(&applying, status.Applying)
				tally(&daemons, status.Daemon)
				tally(&idling, status.Idling)
			}
		},
		finish: func(s client.Summary) {
			total := s.Counts[client.OK]
			fmt.Fprint(a.stdout, labelled([][2]string{
				{"Puppet nodes", strconv.Itoa(total)},
				{"Enabled", strconv.Itoa(enabled)},
				{"Disabled", strconv.Itoa(total - enabled)},
				{"Applying a catalog", strconv.Itoa(applying)},
				{"With a daemon", fmt.Sprintf("%d (%d idling)", daemons, idling)},
				{"Without a daemon", strconv.Itoa(total - daemons)},
			}))
		},
	}
}

// puppetSummaryView shows the minimum, median and maximum of each figure. It also names the nodes
// whose last run failed, and those that have never run Puppet.
func (a *app) puppetSummaryView() view {
	figures := []struct {
		output, label string
		seconds       bool
		values        []float64
	}{
		{output: "total_resources", label: "Resources"},
		{output: "out_of_sync_resources", label: "Out of sync"},
		{output: "changed_resources", label: "Changed"},
		{output: "corrected_resources", label: "Corrected"},
		{output: "failed_resources", label: "Failed"},
		{output: "config_retrieval_time", label: "Catalog time", seconds: true},
		{output: "total_time", label: "Run time", seconds: true},
		{output: "since_lastrun", label: "Since last run", seconds: true},
	}
	var failed, never []string
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			numbers := decode[map[string]float64](r)
			switch {
			case r.Outcome != client.OK:
				return
			case numbers["lastrun"] == 0:
				never = append(never, r.Sender)
				return
			case decode[struct{ Failed bool }](r).Failed:
				failed = append(failed, r.Sender)
			}
			for i, f := range figures {
				figures[i].values = append(f.values, numbers[f.output])
			}
		},
		finish: func(client.Summary) {
			if n := len(figures[0].values); n > 0 {
				rows := [][]string{{"Last runs of " + count(n, "node"), "min", "median", "max"}}
				for _, f := range figures {
					slices.Sort(f.values)
					row := []string{f.label}
					for _, i := range []int{0, n / 2, n - 1} {
						row = append(row, figure(f.values[i], f.seconds))
					}
					rows = append(rows, row)
				}
				fmt.Fprint(a.stdout, indented(table.Layout{AlignRight: true, Gap: 3}.Format(rows), "   "))
			}
			a.nameNodes("Never run", yellow, never)
			a.nameNodes("Last run failed", red, failed)
		},
	}
}

func figure(value float64, seconds bool) string {
	switch {
	case !seconds:
		return strconv.FormatFloat(value, 'g', 9, 64)
	case value < 100:
		return fmt.Sprintf("%.1fs", value)
	}
	return (time.Duration(value) * time.Second).String()
}

// nameNodes prints a heading and the names, if there are any.
func (a *app) nameNodes(heading string, st style, names []string) {
	slices.Sort(names)
	if len(names) > 0 {
		a.printBlock(a.stdout.paint(st, heading+":") + "\n" + wrapNames(names, "    ", a.stdout.width()))
	}
}

// puppetRunsView prints a line as each run ends, since a pass can take hours.
func (a *app) puppetRunsView() view {
	var disabled []string
	return view{
		result: func(r client.Result) {
			if !replied(r) {
				return
			}
			run := decode[struct{ Result, Summary string }](r)
			st := outcomeStyle(r.Outcome)
			if r.Outcome == client.OK && run.Result == "disabled" {
				st = yellow
				disabled = append(disabled, r.Sender)
			}
			if run.Summary == "" {
				run.Summary, _, _ = strings.Cut(r.Message, "\n")
			}
			now := a.stdout.paint(faint, time.Now().Format(time.TimeOnly))
			fmt.Fprintf(a.stdout, "%s  %-32s %s\n", now, r.Sender, a.stdout.paint(st, printable.Line(run.Summary)))
		},
		finish: func(client.Summary) { a.nameNodes("Left out, since Puppet is disabled", yellow, disabled) },
	}
}
