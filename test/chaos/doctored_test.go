//go:build chaos && linux

package chaos_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
)

const nodeA, nodeB, nodeC, nodeD = "a.lab", "b.lab", "c.lab", "d.lab"

// A history is a few calls with evidence that agrees with them, for a test to doctor.
type history struct {
	evidence
	calls                                           []*call
	printer, first, second, barred, job, dead, book *call
	proposal                                        *call
}

func newHistory() *history {
	h := &history{evidence: evidence{
		audited: map[run]int{}, refused: map[run]int{},
		jobs: map[run]string{}, records: map[string]map[string]result{},
	}}
	h.printer = h.add("printer", func(c *call) { c.asPrinting([]string{nodeA}, 100) })
	lockedCall := func(c *call) {
		c.asRPC("slow", []string{nodeA, nodeB})
		c.underLock("deploy")
	}
	h.first, h.second = h.add("first", lockedCall), h.add("second", lockedCall)
	h.job = h.add("job", func(c *call) { c.asRPC("quick", []string{nodeA}, "--detach") })
	h.job.said[h.job.on(nodeA)] = result{outcome: client.Running}
	h.book = h.add("book", func(c *call) { c.asPlaybook([]string{nodeA}) })

	h.proposal = h.add("proposal", func(c *call) { c.asProposal([]string{nodeA}) })
	spent := map[run]result{h.proposal.on(nodeA): {outcome: client.Denied}}
	h.proposal.kind, h.proposal.attempts = proposed, []map[run]result{h.proposal.said, spent}

	h.barred = &call{name: "barred", code: 4}
	lockedCall(h.barred)
	h.calls = append(h.calls, h.barred)

	// This rollout was killed while its second target ran.
	h.dead = h.add("dead", func(c *call) { c.asRPC("slow", []string{nodeA, nodeB}) })
	h.dead.targets, h.dead.killed, h.dead.code = []string{nodeA, nodeB, nodeC, nodeD}, true, -1
	delete(h.dead.said, h.dead.on(nodeB))
	h.store(h.dead.on(nodeC), client.Skipped)
	h.store(h.dead.on(nodeD), client.Skipped)
	return h
}

func (c *call) on(node string) run { return run{c.tag(onlyStep), node} }

// add adds a call that was ok everywhere.
func (h *history) add(name string, define func(*call)) *call {
	c := &call{name: name, said: map[run]result{}}
	define(c)
	for _, r := range c.runs() {
		h.ran(r)
		c.said[r] = result{outcome: client.OK, output: expectedOutput(r, c.lines)}
		if h.records[r.tag] == nil {
			h.records[r.tag] = map[string]result{}
		}
		h.jobs[r], h.records[r.tag][r.node] = "id", c.said[r]
	}
	h.calls = append(h.calls, c)
	return c
}

func (h *history) ran(r run) {
	h.marks = append(h.marks, mark{r, false}, mark{r, true})
	h.audited[r]++
}

// erase removes every trace of a run from its node.
func (h *history) erase(r run) {
	h.marks = slices.DeleteFunc(h.marks, func(m mark) bool { return m.run == r })
	delete(h.audited, r)
}

func (h *history) drop(m mark) {
	h.marks = slices.DeleteFunc(h.marks, func(other mark) bool { return other == m })
}

func (h *history) store(r run, outcome client.Outcome) {
	h.records[r.tag][r.node] = result{outcome: outcome}
}

// fail gives a run another outcome than ok, in mco's output and in the record.
func (h *history) fail(c *call, r run, outcome client.Outcome, message string) {
	c.said[r], c.code = result{outcome: outcome, message: message}, 2
	h.records[r.tag][r.node] = c.said[r]
}

func TestCheckerOnDoctoredEvidence(t *testing.T) {
	always := run{"book." + alwaysStep, nodeA}
	for _, test := range []struct {
		name   string
		rules  string // The rules that are broken, sorted and separated by commas.
		doctor func(*history)
	}{
		{"nothing is doctored", "", func(*history) {}},
		{"a second run", "ran twice", func(h *history) { h.ran(h.printer.on(nodeA)) }},
		{"a proposal that ran twice", "ran twice", func(h *history) { h.ran(h.proposal.on(nodeA)) }},
		{"a proposal that ran without approval", "ran unapproved", func(h *history) { h.proposal.kind = unapproved }},
		{"a proposal that is ok twice", "false outcome", func(h *history) { h.proposal.attempts[1] = h.proposal.said }},
		{"a proposal that ran though every attempt was denied", "false outcome", func(h *history) {
			h.proposal.attempts = h.proposal.attempts[1:]
		}},
		{"no audit line", "not audited", func(h *history) { delete(h.audited, h.printer.on(nodeA)) }},
		{"another node", "not a target", func(h *history) { h.ran(h.printer.on(nodeB)) }},
		{"a crash", "bad run", func(h *history) { h.printer.code = -1 }},
		{"a hang", "bad run", func(h *history) { h.printer.problem = "it hung" }},
		{"exit 2 with all ok", "exit code", func(h *history) { h.printer.code = 2 }},
		{"exit 0 with a failure", "exit code", func(h *history) {
			h.fail(h.first, h.first.on(nodeA), client.Failed, "")
			h.first.code = 0
		}},
		{"exit 3 with a reply", "exit code", func(h *history) {
			h.fail(h.first, h.first.on(nodeA), client.Silent, "")
			h.first.code = 3
		}},
		{"exit 1 after a run", "sent after all", func(h *history) { h.printer.code, h.printer.said = 1, nil }},
		{"exit 4 after a run", "sent after all", func(h *history) { h.ran(h.barred.on(nodeA)) }},
		{"a target left out", "no outcome", func(h *history) {
			delete(h.first.said, h.first.on(nodeB))
			h.first.code = 2
		}},
		{"an ok that never ended", "false outcome", func(h *history) { h.drop(mark{h.printer.on(nodeA), true}) }},
		{"a down that ran", "false outcome", func(h *history) { h.fail(h.first, h.first.on(nodeA), client.Down, "") }},
		{"a run that was not started", "false outcome", func(h *history) {
			h.fail(h.first, h.first.on(nodeA), client.Failed, "not started: the lock has passed on")
		}},
		{"short output from mco", "output not whole", func(h *history) {
			r := h.printer.on(nodeA)
			h.printer.said[r] = result{outcome: client.OK, output: expectedOutput(r, 99)}
		}},
		{"another node's output in the record", "output not whole", func(h *history) {
			h.records[h.first.tag(onlyStep)][nodeA] = h.first.said[h.first.on(nodeB)]
		}},
		{"an action that outlasts its lock", "locked runs overlap", func(h *history) {
			end := mark{h.first.on(nodeB), true}
			h.drop(end)
			h.marks = append(h.marks, end)
		}},
		{"a batch after another run", "locked runs overlap", func(h *history) {
			h.erase(h.first.on(nodeB))
			h.ran(h.first.on(nodeB))
		}},
		{"a detached request that never arrived", "detached job not delivered,record disagrees", func(h *history) {
			h.erase(h.job.on(nodeA))
			h.store(h.job.on(nodeA), client.Silent)
		}},
		{"a detached request that a node took just before it was killed", "", func(h *history) {
			r := h.job.on(nodeA)
			h.erase(r)
			h.jobs[r], h.answered = "job", map[answer]bool{{"job", nodeA}: true}
			h.records[r.tag][nodeA] = result{outcome: client.Failed, message: "interrupted"}
		}},
		{"a detached request that came too late", "detached job not delivered", func(h *history) {
			r := h.job.on(nodeA)
			h.erase(r)
			h.refused[r]++
			h.records[r.tag][nodeA] = result{outcome: client.Failed, message: "the request expired"}
		}},
		{"a lost record", "job lost", func(h *history) { delete(h.records, h.printer.tag(onlyStep)) }},
		{"no record after a warning", "", func(h *history) {
			delete(h.records, h.printer.tag(onlyStep))
			h.printer.stderr = "this call has no job record"
		}},
		{"a late record without its result", "record disagrees", func(h *history) {
			h.store(h.printer.on(nodeA), client.Silent)
			h.printer.stderr = "this call has no job record"
		}},
		{"a record that never ends", "record unfinished", func(h *history) { h.store(h.dead.on(nodeB), client.Running) }},
		{"a record without a target", "record disagrees", func(h *history) { delete(h.records["first.only"], nodeB) }},
		{"a lost record of a step", "job lost", func(h *history) { delete(h.records, always.tag) }},
		{"an unsent target that is silent", "killed rollout", func(h *history) { h.store(h.dead.on(nodeC), client.Silent) }},
		{"an unsent target that ran", "false outcome,killed rollout", func(h *history) { h.ran(h.dead.on(nodeD)) }},
		{"an always step that never began", "always step left out", func(h *history) {
			h.erase(always)
			delete(h.book.said, always)
			delete(h.records, always.tag)
			delete(h.jobs, always)
			h.book.code = 2
		}},
		{"an always step that was interrupted", "always step left out", func(h *history) {
			h.erase(always)
			h.fail(h.book, always, client.Failed, "not sent: interrupted")
		}},
		{"an always step that was skipped", "always step left out", func(h *history) {
			h.erase(always)
			h.fail(h.book, always, client.Skipped, "")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := newHistory()
			test.doctor(h)
			violations := findViolations(h.calls, h.evidence)
			var rules []string
			for _, v := range violations {
				rule, _, _ := strings.Cut(v, ":")
				rules = append(rules, rule)
			}
			if got := strings.Join(slices.Compact(rules), ","); got != test.rules {
				t.Errorf("want the rules %q, got %q", test.rules, violations)
			}
		})
	}
}

func TestCheckerAllowsOnlyTrueDifferences(t *testing.T) {
	const (
		always = "silent>ok silent>failed silent>denied queued>ok queued>failed queued>denied queued>silent " +
			"running>ok running>failed running>denied"
		unclosed = always + " failed>silent denied>silent down>silent skipped>silent"
	)
	final := []client.Outcome{client.OK, client.Failed, client.Denied, client.Silent, client.Down, client.Skipped}
	for _, said := range append(final, client.Queued, client.Running) {
		for _, stored := range final {
			for isUnclosed, allowed := range map[bool]string{false: always, true: unclosed} {
				pair := string(said + ">" + stored)
				want := said == stored || slices.Contains(strings.Fields(allowed), pair)
				if got := agrees(result{outcome: said}, result{outcome: stored}, isUnclosed); got != want {
					t.Errorf("%s, unclosed %v: agrees is %v", pair, isUnclosed, got)
				}
			}
		}
	}
}

func TestCheckerFindsWhatNeverHappened(t *testing.T) {
	h := newHistory()
	gaps := findGaps(countTrials(h.calls, map[string]int{"link cut": 1}, h.evidence))
	happened := []string{
		"the fault link cut", "a lock that was refused", "a detached request that ran",
		"a killed rollout with a skipped target",
	}
	if len(gaps) != len(trials())+len(faults())-len(happened) {
		t.Errorf("the gaps are %q", gaps)
	}
	for _, name := range happened {
		if slices.Contains(gaps, name) {
			t.Errorf("%s is a gap", name)
		}
	}
}
