//go:build chaos && linux

package chaos_test

import (
	"slices"
	"strings"

	"example.org/muster/client"
)

// A trial is something that must happen in a run, because a rule of the checker would otherwise
// have nothing to judge.
type trial struct {
	name string
	// passedBy reports whether a call is an example.
	passedBy func(*checker, *call) bool
}

func trials() []trial {
	all := []trial{
		{"a denial", func(_ *checker, c *call) bool { return c.kind == guarded && c.printed(client.Denied) }},
		{"a lock that was refused", func(_ *checker, c *call) bool { return c.code == 4 }},
		{"a queued request that ran", func(k *checker, c *call) bool { return k.laterOK(c, client.Queued) }},
		{"a detached request that ran", func(k *checker, c *call) bool { return k.laterOK(c, client.Running) }},
		{"a killed rollout with a skipped target", func(k *checker, c *call) bool {
			return c.killed && slices.ContainsFunc(c.runs(), func(r run) bool {
				return k.records[r.tag][r.node].outcome == client.Skipped
			})
		}},
		{"a rollout that a hang-up stopped", func(_ *checker, c *call) bool {
			return c.kind == hungUpRollout && c.printed(client.Skipped)
		}},
		{"an always step that ran after a hang-up", func(k *checker, c *call) bool {
			last := c.targets[len(c.targets)-1]
			stopped := strings.Contains(c.stderr, "Interrupted") && k.started[run{c.tag("work"), last}] == 0
			return c.kind == hungUpPlaybook && stopped && k.ended[run{c.tag(alwaysStep), last}] > 0
		}},
		{"a proposal that ran, and was then refused as spent", func(k *checker, c *call) bool {
			return c.kind == proposed && k.refusedAs(c, 1, "it is spent")
		}},
		{"a proposal that was refused for want of an approval", func(k *checker, c *call) bool {
			return c.kind == unapproved && k.refusedAs(c, 0, "needs the approval")
		}},
		{"a frozen holder that lost its lock", func(_ *checker, c *call) bool {
			return c.kind == frozenHolder && c.printed(client.OK) && c.printed(client.Skipped)
		}},
	}
	for _, kind := range []kind{plain, printing, rollout, locked, playbook, rival, onStarvedNode, overNarrowLink} {
		all = append(all, trial{"a " + string(kind) + " with an ok", func(_ *checker, c *call) bool {
			return c.kind == kind && c.printed(client.OK)
		}})
	}
	return all
}

// printed reports whether mco printed an outcome for any target.
func (c *call) printed(outcome client.Outcome) bool {
	return slices.ContainsFunc(c.runs(), func(r run) bool { return c.said[r].outcome == outcome })
}

// laterOK reports whether a target for which mco printed an outcome is ok in the record.
func (k *checker) laterOK(c *call, printed client.Outcome) bool {
	return slices.ContainsFunc(c.runs(), func(r run) bool {
		return c.said[r].outcome == printed && k.records[r.tag][r.node].outcome == client.OK
	})
}

// countTrials returns how often each trial and each kind of fault happened.
func countTrials(calls []*call, injected map[string]int, e evidence) map[string]int {
	k, counts := newChecker(e), map[string]int{}
	for _, t := range trials() {
		counts[t.name] = 0
		for _, c := range calls {
			if t.passedBy(k, c) {
				counts[t.name]++
			}
		}
	}
	for _, f := range faults() {
		counts["the fault "+f.name] = injected[f.name]
	}
	return counts
}

// findGaps returns the trials and the kinds of fault that never happened.
func findGaps(counts map[string]int) (gaps []string) {
	for name, count := range counts {
		if count == 0 {
			gaps = append(gaps, name)
		}
	}
	slices.Sort(gaps)
	return gaps
}
