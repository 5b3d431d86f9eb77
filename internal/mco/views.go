package mco

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// shows reports whether a result is to be displayed. display is the value of --display, or the
// default from the action's schema.
func shows(display string, r client.Result) bool {
	switch display {
	case "ok":
		return r.Outcome == client.OK
	case "failed", "":
		return r.Outcome != client.OK
	}
	return true
}

// messageDetail returns the part of a reply's message that the summary does not print. The
// summary has the first line of every message that is not ok.
func messageDetail(r client.Result) string {
	if r.Outcome == client.OK {
		return printable.Text(r.Message)
	}
	_, rest, _ := strings.Cut(strings.TrimSpace(r.Message), "\n")
	return printable.Text(rest)
}

// streamed is the view of mco rpc. It prints each reply as it arrives, if the action's schema or
// the flags ask for that.
func (a *app) streamed() view {
	var action agents.Action
	var display string
	return view{
		start: func(described agents.Action, asked string) {
			action = described
			display = cmp.Or(asked, described.Display)
			if a.verbose && asked == "" {
				display = "all"
			}
		},
		result: func(r client.Result) {
			if !replied(r) || !shows(display, r) {
				return
			}
			heading, body := a.stdout.paint(bold, r.Sender), ""
			if r.Outcome != client.OK {
				heading += "  " + a.stdout.paint(outcomeStyle(r.Outcome), string(r.Outcome))
			}
			if a.verbose {
				heading += "  " + a.stdout.paint(faint, elapsed(r.Elapsed))
			}
			if r.Message != "OK" {
				body = indented(messageDetail(r), "    ")
			}
			if r.Outcome != client.Denied {
				sparse := !a.verbose && (r.Outcome != client.OK || len(action.Output) > 2)
				body += indented(outputsText(action, r, sparse), "    ")
			}
			if body != "" || r.Outcome == client.OK {
				a.printBlock(heading + "\n" + body)
			}
		},
	}
}

// grouped is the view that prints identical replies once, under the names of their nodes. The most
// common reply comes first, and failures come last. describe is given each ok or failed reply; if
// it is nil, the outputs are listed.
func (a *app) grouped(describe describer) view {
	type reply struct {
		outcome client.Outcome
		text    string
	}
	var action agents.Action
	var display string
	nodes := map[reply][]string{}
	return view{
		groups:   true,
		describe: describe,
		start:    func(described agents.Action, asked string) { action, display = described, cmp.Or(asked, "all") },
		result: func(r client.Result) {
			if !replied(r) || r.Outcome == client.Denied || !shows(display, r) {
				return
			}
			text := describeReply(action, describe, r)
			if text == "" && r.Outcome != client.OK {
				return
			}
			key := reply{r.Outcome, text}
			nodes[key] = append(nodes[key], r.Sender)
		},
		finish: func(client.Summary) {
			for _, names := range nodes {
				slices.Sort(names)
			}
			keys := slices.SortedFunc(maps.Keys(nodes), func(x, y reply) int {
				// Comparing the outcomes in reverse puts "ok" before "failed".
				return cmp.Or(
					cmp.Compare(y.outcome, x.outcome),
					len(nodes[y])-len(nodes[x]),
					strings.Compare(nodes[x][0], nodes[y][0]),
				)
			})
			for _, key := range keys {
				a.printBlock(a.groupHeading(nodes[key], key.outcome) + indented(key.text, "    "))
			}
		},
	}
}

// describeReply returns the escaped text of an ok or failed reply. If describe is nil, it lists the outputs.
func describeReply(action agents.Action, describe describer, r client.Result) string {
	var text string
	if describe == nil {
		text = outputsText(action, r, true)
	} else {
		text = printable.Text(strings.ReplaceAll(describe(r), "\r\n", "\n"))
	}
	if r.Outcome != client.OK {
		return failureText(r, text)
	}
	return text
}

// failureText returns what to show of a failed reply, whose outputs are described by text. It
// returns "" if the summary says it all.
func failureText(r client.Result, text string) string {
	if strings.TrimSpace(text) == printable.Text(strings.TrimSpace(r.Message)) {
		text = ""
	}
	if detail := messageDetail(r); !strings.Contains(text, detail) {
		return indented(text, "") + detail
	}
	return text
}

// groupHeading names the nodes that gave one reply. A long list of ok nodes is
// shortened, unless --verbose is given.
func (a *app) groupHeading(names []string, outcome client.Outcome) string {
	const most = 24
	shown, note := names, ""
	if len(names) > most && outcome == client.OK && !a.verbose {
		shown = append(slices.Clone(names[:most/2]), "...")
	}
	if len(names) > 1 {
		note = "  " + a.stdout.paint(faint, "("+count(len(names), "node")+")")
	}
	st := bold
	if outcome != client.OK {
		st = bold + ";" + outcomeStyle(outcome)
		note += "  " + a.stdout.paint(outcomeStyle(outcome), string(outcome))
	}
	return a.stdout.paint(st, strings.TrimSuffix(wrapNames(shown, "", a.stdout.width()), "\n")) + note + "\n"
}

// dryRunView lists the batches. The summary that follows names the nodes that would refuse.
func (a *app) dryRunView(plan *client.Plan, queues bool) view {
	return view{noAggregates: true, noTotals: true, finish: func(s client.Summary) {
		fmt.Fprint(a.stdout, describeInputs(plan))
		for i, batch := range plan.Batches {
			heading := a.stdout.paint(bold, fmt.Sprintf("Batch %d of %d", i+1, len(plan.Batches)))
			names := wrapNames(batch, "    ", a.stdout.width())
			fmt.Fprintf(a.stdout, "%s (%s)\n%s", heading, count(len(batch), "node"), names)
		}
		text := fmt.Sprintf("Dry run: nothing ran. %s %s would run on %d of %s.\n",
			plan.Schema.Metadata.Name, plan.Action.Name, s.Counts[client.OK], count(s.Targets, "target"))
		if down := s.Counts[client.Down] - len(plan.Unknown); queues && down > 0 {
			text += fmt.Sprintf("It would be queued for %s, as far as max_queue allows.\n", count(down, "down target"))
		}
		a.printBlock(text)
	}}
}

// successes is [app.grouped] for ok replies only. Use it if a failure has nothing to show but its
// message, which the summary prints.
func (a *app) successes(describe describer) view {
	v := a.grouped(describe)
	add := v.result
	v.noAggregates, v.onlyOK = true, true
	v.result = func(r client.Result) {
		if r.Outcome == client.OK {
			add(r)
		}
	}
	return v
}

// A view prints a call's results for a person. Every field is optional. A view is not used with
// --json or --jsonl, and with --only-errors it receives only the results that are not ok.
type view struct {
	// start receives the action's schema and the value of --display, before any result.
	start func(action agents.Action, display string)
	// result receives each target's result. It need not print targets that gave no reply, because
	// the summary names every target that is not ok.
	result func(client.Result)
	// complete may add to the results' data. If it is set, the results are held until the last has
	// come. It is also used with --json and --jsonl.
	complete func([]client.Result)
	// output receives live output. Nodes send that only if output is set.
	output func(client.Output)
	// finish is called after the last result, and before the summary is printed.
	finish func(client.Summary)
	// groups is set if finish only prints the replies that result has collected.
	groups bool
	// describe, if set, gives the text of one reply. With onlyOK, it is only for ok replies.
	describe describer
	onlyOK   bool
	// noAggregates leaves the action's aggregates out of the summary.
	noAggregates bool
	// noTotals leaves the line of counts out of the summary.
	noTotals bool
}
