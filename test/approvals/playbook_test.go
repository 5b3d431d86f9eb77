//go:build unix

package approvals_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

const deploy = `inputs:
  version: {}
nodes:
  web: {facts: [environment=production]}
steps:
  - name: ship
    nodes: web
    file: {from: release, to: "DIR/${{ node.identity }}.release"}
  - nodes: web
    batch: 1
    steps:
      - name: announce
        nodes: {names: dev1}
        action: shell.run
        inputs: {command: "echo announce >>DIR/log"}
      - name: install
        action: shell.run
        for_each: [a, b]
        inputs:
          command: 'echo "$WHAT" >>DIR/log'
          env: {WHAT: "${{ node.identity }} ${{ item }} ${{ inputs.version }}"}
`

func (m *team) playbook(text string) string {
	return m.write("book.yaml", strings.ReplaceAll(text, "DIR", m.Dir))
}

func TestAPlaybookIsProposedRunAndResumed(t *testing.T) {
	m := startTeam(t)
	book, release, log := m.playbook(deploy), m.write("release", "1.4"), m.write("log", "")
	m.MCO("playbook", "run", book, "version=1.4").Expect(2, "denied", "--propose")
	id := m.approved("playbook", "run", book, "version=1.4")
	r := m.MCO("approvals", "show", id).Expect(0, "version=1.4", "6 of 6, for the step install", "web2 b 1.4")
	if strings.Contains(r.Stdout, "announce") {
		t.Errorf("a step that needs no approval was proposed: %v", r)
	}

	m.MCO("approvals", "show", id, "--compare", book, "--compare", release).
		Expect(0, "book.yaml is the playbook", "release is the file of call 1, 2")

	m.playbook(deploy + "# changed\n")
	m.MCO("approvals", "show", id, "--compare", book).Expect(1, "differs from every file")
	m.MCO("approvals", "run", id).Expect(1, "is not what proposal")
	m.playbook(deploy)
	m.write(release, "1.5")
	m.MCO("approvals", "run", id).Expect(1, "what the step ship sends")
	m.write(release, "1.4")
	m.MCO("approvals", "run", id, "--format", "csv").Expect(1, "--format is not for the proposal of a playbook")
	m.MCO("approvals", "run", id, "--dry-run").Expect(0)

	m.stopWeb2()
	r = m.MCO("approvals", "run", id).Expect(2, "down")
	run := regexp.MustCompile(`playbook resume (\w+)`).FindStringSubmatch(r.Stderr)[1]
	m.startWeb2()
	m.MCO("approvals", "run", id).Expect(1, "mco playbook resume "+run)
	m.playbook(deploy + "# changed\n")
	m.MCO("playbook", "resume", run, "--allow-changes").Expect(1, "is not what proposal")
	m.playbook(deploy)
	m.MCO("playbook", "resume", run).Expect(0)
	m.MCO("jobs", "list", "--limit", "1").Expect(0, run[:12], "(approved by cert=bob) version=1.4")
	const want = "announce\nweb1 a 1.4\nweb1 b 1.4\nannounce\nweb2 a 1.4\nweb2 b 1.4\n"
	if got := fleettest.Read(t, log) + fleettest.Read(t, m.Dir+"/web2.release"); got != want+"1.4" {
		t.Errorf("the steps wrote %q", got)
	}
}

func TestAPlaybooksProposalLeavesOutANodeThatCannotSayWhetherItMatches(t *testing.T) {
	m := startTeam(t)
	m.write(m.NodeFile(web2, "policies/rpcutil.policy"), "policy default deny\n")
	const filter = `environment=production and fstat("/").present=1`
	book := m.playbook("steps: [{nodes: {all: true}, action: shell.run, inputs: {command: id}}]")
	propose := []string{"playbook", "run", book, "--propose", "--reason", "why", "-S", filter}
	r := m.MCO(propose...).Expect(0, "left out of the proposal: web2: ")
	if shown := m.MCO("approvals", "show", strings.TrimSpace(r.Stdout)).Expect(0, web1); strings.Contains(shown.Stdout, web2) {
		t.Errorf("the proposal has web2: %v", shown)
	}
	m.MCO(append(propose, "-I", web2)...).Expect(1, "no node is left")
	ownFilter := m.write("own.yaml", "steps: [{nodes: {select: '"+filter+"'}, action: shell.run, inputs: {command: id}}]")
	m.MCO("playbook", "run", ownFilter, "--propose", "--reason", "why").Expect(0, "proposal: web2: for the step ")
	m.stopWeb2()
	m.MCO(propose...).Expect(1, "web2 is down, and only it can tell")
}

func TestAPlaybookThatCannotBeProposedNamesTheLine(t *testing.T) {
	m := startTeam(t)
	const first = "steps:\n  - {name: first, nodes: {names: dev1}, action: shell.run, inputs: {command: touch DIR/ran}}\n"
	for _, c := range []struct{ step, want string }{
		{
			`{nodes: {names: web1}, action: shell.run, inputs: {command: env, env: {A: "${{ steps.first.shared.stdout }}"}}}`,
			"book.yaml:3: this step needs approval, but ${{ steps.first.shared.stdout }} is known only while",
		},
		{`{nodes: {names: web1}, action: shell.run, inputs: {command: "echo ${{ run.id }}"}}`, "book.yaml:3: "},
		{`{nodes: {names: web1}, action: shell.run, inputs: {command: id}, until: exitcode=0, retry: {count: 2}}`, "repeats"},
		{
			`{nodes: {all: true}, batch: 1, steps: [{nodes: {names: web1}, action: shell.run, inputs: {command: id}}]}`,
			"repeats",
		},
		{`{nodes: {names: web1}, action: filemgr.put, inputs: {file: DIR/key, content: hunter2}}`, "is sensitive"},
		{`{nodes: {names: dev1}, action: shell.run, inputs: {command: "echo ${{ run.id }}"}}`, "nothing to propose"},
	} {
		m.MCO("playbook", "run", m.playbook(first+"  - "+c.step), "--propose", "--reason", "why").Expect(1, c.want)
	}
	m.write(m.NodeFile(web2, "policies/shell.policy"), "policy default deny\n")
	m.MCO("playbook", "run", m.playbook(first+"  - {nodes: {names: web2}, action: shell.run, inputs: {command: id}}"),
		"--propose", "--reason", "why").Expect(1, "would not run on web2: ", "denied by the default")
	book := m.playbook("inputs: {token: {sensitive: true}}\n" + first)
	m.MCO("playbook", "run", book, "token=hunter2", "--propose", "--reason", "why").
		Expect(1, "book.yaml:1: ", "is sensitive")
	book = m.playbook("inputs: {token: {sensitive: true, default: hunter2}}\n" + first +
		`  - {nodes: {names: web1}, action: shell.run, inputs: {command: env, env: {A: "${{ inputs.token }}"}}}`)
	m.MCO("playbook", "run", book, "--propose", "--reason", "why").Expect(1, "book.yaml:4: ", "is sensitive")
	m.MCO("approvals", "list", "--all").Expect(0, "no such proposals")
	if _, err := os.Stat(m.Dir + "/ran"); err == nil {
		t.Error("proposing ran a step")
	}
}
