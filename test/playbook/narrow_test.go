//go:build unix

package playbook_test

import (
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestFlagsNarrowEveryStepButThoseOnOtherNodes(t *testing.T) {
	s := newStage(t).start()
	args := s.book(`
steps:
  - {nodes: {all: true}, action: shell.run, inputs: {command: MARK(first)}}
  - nodes: {identities: [node2.lab, node3.lab]}
    batch: 1
    steps: [` + onBalancer("out", "batch.nodes") + `, ` + marking("ship") + `]
always:
  - {nodes: web, action: shell.run, inputs: {command: MARK(tidy)}}
  - {nodes: {from: out}, action: shell.run, inputs: {command: MARK(reload)}}
`)
	s.write(s.path("list"), "node3.lab\r\nnode1.lab\r\n")
	for _, c := range []struct {
		flags []string
		marks string
	}{
		{[]string{"-I", "node3.lab"}, "first 3; out 3; ship 3; tidy 3; reload 4"},
		{[]string{"-F", "rack=a"}, "first 2 4; out 2; ship 2; tidy 2 4; reload 4"},
		{[]string{"--nodes", s.path("list"), "-S", "number<2"}, "first 1; tidy 1"},
		{[]string{"--limit", "1"}, "first 2; out 2; ship 2; tidy 2; reload 4"},
		{[]string{"--limit", "50%", "-F", "rack=b"}, "first 3; out 3; ship 3; tidy 3; reload 4"},
	} {
		s.MCO(append(args, c.flags...)...).Expect(0)
		s.expectMarks(c.marks)
	}
}

// Only a node can evaluate this filter. Of the four, only node1 matches.
const onlyNodesCanTell = `(number=1 and fstat("/").present=1) or fstat("/no/such/file").present=1`

// It could return in mid-run, and would then take the steps though it does not match.
func TestARunIsNotNarrowedToADownNodeThatMayNotMatch(t *testing.T) {
	s := newStage(t).start()
	s.Nodes["node2.lab"].Stop()
	s.AwaitOnline("node1.lab", "node3.lab", "node4.lab")
	args := s.book(`
steps: [{nodes: web, action: shell.run, inputs: {command: MARK(one)}}]
`, "-S", onlyNodesCanTell)
	s.MCO(args...).Expect(1, "node2.lab is down, and only it can tell", "further filter")
	s.expectMarks("")
	s.MCO(append(args, "-F", "rack=b")...).Expect(0) // The roster rules it out.
	s.expectMarks("one 1")

	t.Log("a node that no step selects is no obstacle")
	s.MCO(s.book(`
steps: [{nodes: {facts: rack=b}, action: shell.run, inputs: {command: MARK(one)}}]
`, "-S", onlyNodesCanTell)...).Expect(0)
	s.expectMarks("one 1")

	t.Log("nor does it take a step that selects its nodes during the run, once it has returned")
	run := s.StartMCO(s.book(`
steps:
  - {name: first, nodes: {names: node1.lab}, action: shell.run, inputs: `+heldMark+`}
  - name: late
    nodes: {facts: "number>${{ steps.first.shared.exitcode }}"}
    action: shell.run
    inputs: {command: MARK(two)}
  - {nodes: {from: late, outcomes: [ok, down]}, action: shell.run, inputs: {command: MARK(three)}}
`, "-S", onlyNodesCanTell)...)
	s.awaitMarks("one 1")
	s.StartNode("node2.lab")
	s.AwaitOnline(s.Names...)
	s.write(s.path("go"), "")
	run.Wait().Expect(2, "only it can tell")
	s.expectMarks("one 1; two 1; three 1")
}

func TestASetIsNotListedWhileADownNodeMayBelongToIt(t *testing.T) {
	s := newStage(t).start()
	s.Nodes["node2.lab"].Stop()
	s.AwaitOnline("node1.lab", "node3.lab", "node4.lab")
	run := func(more string) fleettest.Result {
		s.write(s.path("book.yaml"), s.expand(`
nodes: {some: {select: '`+onlyNodesCanTell+`'`+more+`}}
steps:
  - {nodes: {names: node3.lab}, for_each: "${{ nodes.some }}", action: shell.run,
     inputs: {command: 'WORK/mark listed "$ITEM"', env: {ITEM: "${{ item }}"}}}
`))
		return s.MCO("playbook", "run", s.path("book.yaml"))
	}
	run("").Expect(1, "node2.lab is down, and only it can tell")
	run(", online: true").Expect(0)
	s.expectMarks("listed 1")
}

func TestNarrowingToNothingRunsNothing(t *testing.T) {
	s := newStage(t).start()
	args := s.book(`
steps: [{nodes: {facts: rack=a}, action: shell.run, inputs: {command: MARK(one)}}]
always: [{nodes: web, action: shell.run, inputs: {command: MARK(tidy)}}]
`)
	s.write(s.path("empty"), "")
	s.MCO(append(args, "-I", "node1.lab")...).Expect(1, "none is among the nodes of a step")
	s.MCO(append(args, "-I", "node2.lab", "-I", "node9.lab")...).Expect(1, "node9.lab is not a known node")
	s.MCO(append(args, "-F", "rack=z")...).Expect(1, "no node matched")
	s.MCO(append(args, "--nodes", s.path("empty"))...).Expect(1, "empty")
	s.MCO(append(args, "--limit", "0")...).Expect(1, "--limit")
	s.expectMarks("")
}
