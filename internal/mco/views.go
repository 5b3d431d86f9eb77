package mco

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// replied reports whether a result is the node's own answer.
func replied(r client.Result) bool {
	return r.Outcome == client.OK || r.Outcome == client.Failed || r.Outcome == client.Denied
}

// decode returns a reply's data as T. A node chooses its reply, so what does not
// fit is left at its zero value.
func decode[T any](r client.Result) T {
	var data T
	_ = json.Unmarshal(r.Data, &data)
	return data
}

// outputsText writes a reply's outputs under their display names, safe to print.
// Null outputs are left out if sparse is set.
func outputsText(action agents.Action, r client.Result, sparse bool) string {
	const longestLabel = 40
	outputs := decode[map[string]json.RawMessage](r)
	var rows [][2]string
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if text := valueText(outputs[name]); text != "" || !sparse {
			rows = append(rows, [2]string{printable.Line(fmt.Sprintf("%.*s", longestLabel, cmp.Or(action.Output[name].DisplayAs, name))), text})
		}
	}
	if r.TrueSize > 0 {
		rows = append(rows, [2]string{"Cut off", fmt.Sprintf("the whole reply had %d bytes", r.TrueSize)})
	}
	return labelled(rows)
}

// shows applies --display, or else a default of "failed", "ok" or "always".
func shows(display string, r client.Result) bool {
	switch display {
	case "ok":
		return r.Outcome == client.OK
	case "failed", "":
		return r.Outcome != client.OK
	}
	return true
}

// streamed is the view of mco rpc: each reply as it comes, if the action's
// description or the flags ask for it.
func (a *app) streamed() view {
	var action agents.Action
	var display string
	return view{
		start: func(described agents.Action, asked string) {
			action, display = described, cmp.Or(asked, described.Display)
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
				body = indented(printable.Text(r.Message), "    ")
			}
			if r.Outcome != client.Denied {
				body += indented(outputsText(action, r, !a.verbose && (r.Outcome != client.OK || len(action.Output) > 2)), "    ")
			}
			a.printBlock(heading + "\n" + body)
		},
	}
}

// grouped is the view that prints identical replies once, under the names of their
// nodes: the commonest first, and failures last. describe writes an ok or failed
// reply as plain text, which is escaped here; if nil, the outputs are listed.
func (a *app) grouped(describe describer) view {
	type reply struct {
		outcome client.Outcome
		text    string
	}
	var action agents.Action
	var display string
	nodes := map[reply][]string{}
	return view{
		start: func(described agents.Action, asked string) { action, display = described, cmp.Or(asked, "all") },
		result: func(r client.Result) {
			if !replied(r) || r.Outcome == client.Denied || !shows(display, r) {
				return
			}
			var text string
			if describe == nil {
				text = outputsText(action, r, true)
			} else {
				text = printable.Text(strings.ReplaceAll(describe(r), "\r\n", "\n"))
			}
			if message := printable.Text(r.Message); r.Outcome != client.OK && !strings.Contains(text, message) {
				text = indented(text, "") + message
			}
			nodes[reply{r.Outcome, text}] = append(nodes[reply{r.Outcome, text}], r.Sender)
		},
		finish: func(client.Summary) {
			for _, names := range nodes {
				slices.Sort(names)
			}
			for _, key := range slices.SortedFunc(maps.Keys(nodes), func(x, y reply) int {
				// Of the two outcomes here, "ok" sorts after "failed".
				return cmp.Or(cmp.Compare(y.outcome, x.outcome), len(nodes[y])-len(nodes[x]), strings.Compare(nodes[x][0], nodes[y][0]))
			}) {
				a.printBlock(a.groupHeading(nodes[key], key.outcome) + indented(key.text, "    "))
			}
		},
	}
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
		st, note = bold+";"+outcomeStyle(outcome), note+"  "+a.stdout.paint(outcomeStyle(outcome), string(outcome))
	}
	return a.stdout.paint(st, strings.TrimSuffix(wrapNames(shown, "", a.stdout.width()), "\n")) + note + "\n"
}

// dryRunView lists the batches. The account then names the nodes that would refuse.
func (a *app) dryRunView(plan *client.Plan) view {
	return view{noAggregates: true, noTotals: true, finish: func(s client.Summary) {
		for i, batch := range plan.Batches {
			fmt.Fprintf(a.stdout, "%s (%s)\n%s", a.stdout.paint(bold, fmt.Sprintf("Batch %d of %d", i+1, len(plan.Batches))),
				count(len(batch), "node"), wrapNames(batch, "    ", a.stdout.width()))
		}
		a.printBlock(fmt.Sprintf("Dry run: nothing ran. %s %s would run on %d of %s.\n",
			plan.Schema.Metadata.Name, plan.Action.Name, s.Counts[client.OK], count(s.Targets, "target")))
	}}
}

// successes is [app.grouped] for an action whose failures have no more to say than
// their messages, which the account lists.
func (a *app) successes(describe describer) view {
	v := a.grouped(describe)
	add := v.result
	v.noAggregates, v.result = true, func(r client.Result) {
		if r.Outcome == client.OK {
			add(r)
		}
	}
	return v
}

// textOutput describes a reply by one of its outputs, which is text.
func textOutput(name string) describer {
	return func(r client.Result) string { return decode[map[string]string](r)[name] }
}

// describeChange says what an ok reply changed: "no change", the text done, or under --noop "would"
// and the verb. It returns "" for a reply that does not say.
func describeChange(r client.Result, noop bool, done, verb string) string {
	changed := decode[struct{ Changed *bool }](r).Changed
	switch {
	case r.Outcome != client.OK || changed == nil:
		return ""
	case !*changed:
		return "no change"
	case noop:
		return "would " + verb
	}
	return done
}

// A describer returns the text to print for one reply. The view escapes that text.
type describer func(client.Result) string
