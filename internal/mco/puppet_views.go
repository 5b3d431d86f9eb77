package mco

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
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

func (a *app) puppetCountView() view {
	var enabled, applying, daemons, idling int
	tally := func(n *int, holds bool) {
		if holds {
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

// puppetSummaryView shows the spread of each figure over the nodes that have run
// Puppet, and names those whose last run failed or that have had none.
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
				table := tabwriter.NewWriter(a.stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
				fmt.Fprintf(table, "Last runs of %s\tmin\tmedian\tmax\t\n", count(n, "node"))
				for _, f := range figures {
					slices.Sort(f.values)
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t\n", f.label, figure(f.values[0], f.seconds), figure(f.values[n/2], f.seconds), figure(f.values[n-1], f.seconds))
				}
				table.Flush()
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
	if slices.Sort(names); len(names) > 0 {
		_ = a.paragraph(a.stdout.paint(st, heading+":") + "\n" + wrapNames(names, "    ", a.stdout.width())) // The account reports a stdout that fails.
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
				st, disabled = yellow, append(disabled, r.Sender)
			}
			if run.Summary == "" {
				run.Summary, _, _ = strings.Cut(r.Message, "\n")
			}
			fmt.Fprintf(a.stdout, "%s  %-32s %s\n", a.stdout.paint(faint, time.Now().Format(time.TimeOnly)), r.Sender, a.stdout.paint(st, printable.Line(run.Summary)))
		},
		finish: func(client.Summary) { a.nameNodes("Left out, since Puppet is disabled", yellow, disabled) },
	}
}

// tailed adds the nodes' live output to a view.
func (a *app) tailed(v view) view {
	lines, add := a.newLineLabeller(), v.result
	v.output, v.result = lines.write, func(r client.Result) {
		lines.flush(r.Sender)
		add(r)
	}
	return v
}
