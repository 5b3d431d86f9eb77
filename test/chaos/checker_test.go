//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/client"
)

// A checker compares what mco reported with the evidence. Each violation starts with the name of
// the rule that it breaks.
type checker struct {
	evidence
	started, ended map[run]int
	violations     []string
}

func newChecker(e evidence) *checker {
	k := &checker{evidence: e, started: map[run]int{}, ended: map[run]int{}}
	for _, m := range e.marks {
		if m.end {
			k.ended[m.run]++
		} else {
			k.started[m.run]++
		}
	}
	return k
}

func findViolations(calls []*call, e evidence) []string {
	k, byTag := newChecker(e), map[string]*call{}
	for _, c := range calls {
		for _, step := range c.steps {
			byTag[c.tag(step)] = c
		}
		k.checkCall(c)
	}
	k.checkRuns(byTag)
	k.checkLocks(byTag)
	slices.Sort(k.violations)
	return k.violations
}

// report adds a violation. c may be nil.
func (k *checker) report(c *call, rule, format string, args ...any) {
	text := rule + ": " + fmt.Sprintf(format, args...)
	if c != nil {
		text += " [" + c.String() + "]"
	}
	k.violations = append(k.violations, text)
}

// sentNothing reports whether the exit code promises that it is safe to run the command again.
func (c *call) sentNothing() bool { return c.code == 1 || c.code == 4 }

func (k *checker) checkRuns(byTag map[string]*call) {
	for r, times := range k.started {
		c := byTag[r.tag]
		if times > 1 {
			k.report(c, "ran twice", "%v ran %d times", r, times)
		}
		if k.audited[r] < times {
			k.report(c, "not audited", "%v ran", r)
		}
		if c != nil && !slices.Contains(c.targets, r.node) {
			k.report(c, "not a target", "%v ran", r)
		}
	}
}

// checkLocks requires that no run leaves a mark after a later holder of its lock has left one.
func (k *checker) checkLocks(byTag map[string]*call) {
	holders, successors := map[string]*call{}, map[*call]*call{}
	for _, m := range k.marks {
		c := byTag[m.tag]
		if c == nil || c.lock == "" || holders[c.lock] == c {
			continue
		}
		if next := successors[c]; next != nil {
			k.report(c, "locked runs overlap", "%v was at work after the start of [%v]", m.run, next)
			continue
		}
		if previous := holders[c.lock]; previous != nil {
			successors[previous] = c
		}
		holders[c.lock] = c
	}
}

func (k *checker) checkCall(c *call) {
	switch {
	case c.problem != "":
		k.report(c, "bad run", "%s", c.problem)
	case c.isProposal():
		k.checkProposal(c)
	case !c.killed && (c.code < 0 || c.code > 4 || c.code == 4 && c.lock == ""):
		k.report(c, "bad run", "it crashed, or has an exit code that it cannot have")
	case c.sentNothing():
		k.checkNothingSent(c)
	default:
		for _, step := range c.steps {
			k.checkStep(c, step)
		}
		if c.killed {
			k.checkKilledRollout(c)
		} else {
			k.checkExitCode(c)
		}
	}
}

func (k *checker) checkNothingSent(c *call) {
	if len(c.said) > 0 {
		k.report(c, "exit code", "it printed outcomes")
	}
	for _, r := range c.runs() {
		if k.started[r]+k.audited[r]+k.refused[r] > 0 {
			k.report(c, "sent after all", "the node got %v", r)
		}
	}
}

// runs returns every step on every target.
func (c *call) runs() (runs []run) {
	for _, step := range c.steps {
		for _, node := range c.targets {
			runs = append(runs, run{c.tag(step), node})
		}
	}
	return runs
}

func (k *checker) checkExitCode(c *call) {
	allOK, noneAnswered := true, true
	for _, r := range c.runs() {
		said, printed := c.said[r]
		allOK = allOK && (said.outcome == client.OK || said.outcome == client.Running)
		noneAnswered = noneAnswered && (!printed || said.outcome == client.Silent || said.outcome == client.Down)
	}
	if allOK != (c.code == 0) || c.code == 3 && !noneAnswered {
		k.report(c, "exit code", "it disagrees with the outcomes")
	}
}

func (k *checker) checkStep(c *call, step string) {
	tag := c.tag(step)
	record := k.records[tag]
	// A killed client has had no chance to warn.
	mayLackRecord := c.killed || strings.Contains(c.stderr, "no job record")
	// A playbook that stops prints nothing for the steps that it leaves out.
	began := step == onlyStep || slices.ContainsFunc(c.targets, func(node string) bool {
		_, printed := c.said[run{tag, node}]
		return printed || k.started[run{tag, node}] > 0
	})
	for _, node := range c.targets {
		r := run{tag, node}
		said, printed := c.said[r]
		if printed {
			k.checkResult(c, r, "mco", said)
		} else if began && !c.killed {
			k.report(c, "no outcome", "mco printed none for %v", r)
		}
		stored, recorded := record[node]
		switch {
		case recorded:
			k.checkRecord(c, r, stored)
		case step == onlyStep && len(record) > 0:
			k.report(c, "record disagrees", "it lacks the target %s", node)
		case said.outcome == client.Queued || k.jobs[r] != "" && !mayLackRecord:
			k.report(c, "job lost", "%v has no record", r)
		}
		if said.outcome == client.Running {
			k.checkDelivered(c, r, stored)
		}
		if step == alwaysStep {
			k.checkAlways(c, r)
		}
	}
}

// checkResult compares a result that mco printed, or that a record holds, with the marks.
func (k *checker) checkResult(c *call, r run, source string, res result) {
	switch {
	case res.outcome == client.OK && k.ended[r] == 0:
		k.report(c, "false outcome", "%s says that %v is ok, but it did not run to its end", source, r)
	case res.outcome == client.OK && res.output != expectedOutput(r, c.lines):
		k.report(c, "output not whole", "%s has %d bytes for %v, which printed %d",
			source, res.output.size, r, expectedOutput(r, c.lines).size)
	case res.deniesRunning() && k.started[r] > 0:
		k.report(c, "false outcome", "%s says that %v is %v, but it ran", source, r, res)
	}
}

// expectedOutput returns what a run prints.
func expectedOutput(r run, lines int) digest {
	var text strings.Builder
	for i := range lines {
		text.WriteString(r.tag + " " + r.node + " " + strconv.Itoa(i+1) + "\n")
	}
	return digestOf(text.String())
}

// deniesRunning reports whether a result promises that the action did not run.
func (r result) deniesRunning() bool {
	if r.outcome == client.Failed {
		return strings.HasPrefix(r.message, "not started") || strings.HasPrefix(r.message, "not sent")
	}
	return r.outcome == client.Down || r.outcome == client.Skipped || r.outcome == client.Denied
}

// isReply reports whether a result has an outcome that a node gives.
func (r result) isReply() bool {
	return r.outcome == client.OK || r.outcome == client.Failed || r.outcome == client.Denied
}

func (r result) isPending() bool { return r.outcome == client.Running || r.outcome == client.Queued }

func (k *checker) checkRecord(c *call, r run, stored result) {
	said, printed := c.said[r]
	switch {
	case stored.isPending():
		k.report(c, "record unfinished", "%v is still running or queued", r)
	case printed && !agrees(said, stored, c.killed || strings.Contains(c.stderr, "record may be incomplete")):
		k.report(c, "record disagrees", "it says that %v is %v", r, stored)
	}
	k.checkResult(c, r, "the record", stored)
}

// agrees reports whether a finished record can hold stored for a target of which mco printed said.
// unclosed is true if mco could not close the record, because it was killed or as it warned.
func agrees(said, stored result, unclosed bool) bool {
	switch said.outcome {
	case client.Silent, client.Queued:
		// The reply came after mco had ended, or never.
		return stored.isReply() || stored.outcome == client.Silent
	case client.Running:
		return stored.isReply()
	case stored.outcome:
		return true
	case client.OK:
		return false // The node repeats this result until a broker has stored it.
	}
	// Only mco could have told the record that it did not send a request, or of a lost refusal.
	return unclosed && stored.outcome == client.Silent
}

// checkDelivered requires that a target of a detached call got the request in time. No fault keeps
// a node away for as long as a request lives.
func (k *checker) checkDelivered(c *call, r run, stored result) {
	// A node that is killed between its journal and its audit log has only a line for the result.
	// A node with a full disk refuses the request without an audit line.
	arrived := k.audited[r]+k.refused[r] > 0 || k.answered[answer{k.jobs[r], r.node}] ||
		r.node == smallDiskNode && stored.isReply()
	if !arrived || !stored.isReply() || strings.Contains(stored.message, "expired") {
		k.report(c, "detached job not delivered", "the record of %v says %v", r, stored)
	}
}

// checkKilledRollout requires that the targets whose turn never came are skipped. The rollout takes
// one target at a time, and prints each result before it sends to the next.
func (k *checker) checkKilledRollout(c *call) {
	tag, inFlight := c.tag(onlyStep), true
	record, recorded := k.records[tag]
	for _, node := range c.targets {
		r, stored := run{tag, node}, record[node]
		_, printed := c.said[r]
		switch {
		case printed || stored.outcome == client.Down:
		case inFlight:
			inFlight = false
		case k.started[r] > 0:
			k.report(c, "killed rollout", "%v ran", r)
		case recorded && stored.outcome != client.Skipped:
			k.report(c, "killed rollout", "%v was never sent to, but is %v", r, stored)
		}
	}
}

// checkAlways requires that a playbook sent its always step, whatever stopped the other steps. A
// fault can still keep the step from a node, and the outcome then says so.
func (k *checker) checkAlways(c *call, r run) {
	said, printed := c.said[r]
	gaveUp := strings.HasPrefix(said.message, "not sent") &&
		(strings.Contains(said.message, "interrupted") || strings.Contains(said.message, "canceled"))
	if !printed || gaveUp || said.outcome == client.Skipped {
		k.report(c, "always step left out", "%v is %v", r, said)
	}
}
