//go:build unix

package approvals_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

func TestDeciding(t *testing.T) {
	m := newTeam(t, "x509")
	m.Append(m.BrokerConfig(), "broker.proposals.hook = sleep 600") // No command waits for it.
	m.StartAll()
	mark := m.Mark()
	id := m.propose(mark.Call("-F", "environment=production")...)
	m.Append(m.UserConfig("alice"), "default_batch_size = 1") // The proposal has no batches.

	m.MCO("approvals", "approve", id, "--yes").Expect(1, "cannot approve your own")
	m.as("bob", "approvals", "approve", id[:31], "--yes").Expect(1, "the whole id")
	m.as("bob", "approvals", "approve", id).Expect(1, "add --yes")
	if shown, code := m.onTerminal("bob", "n", "approvals", "approve", id); code != 1 {
		t.Errorf("a no gave exit status %d:\n%s", code, shown)
	}
	m.as("bob", "approvals", "withdraw", id).Expect(1, "only its proposer")
	m.MCO("approvals", "show", id[:7]).Expect(1, "first 8 or more digits")
	m.MCO("approvals", "show", protocol.NewID()).Expect(1, "there is no proposal")
	m.MCO("approvals", "run", id).Expect(2, "2 denied", "mco approvals approve "+id)
	m.MCO("jobs", "retry", m.NewestJob()).Expect(1, "mco approvals run "+id)
	m.as("bob", "__complete", "approvals", "approve", "").Expect(0, id+"\tshell run by cert=alice")

	m.as("bob", "approvals", "approve", id, "--yes", "--comment", "looks right", "--json").Expect(0, `"verdict":"approve"`)
	m.as("bob", "approvals", "list", "--waiting").Expect(0, "no such proposals")
	m.as("carol", "approvals", "list", "--waiting").Expect(0, id, "open, 1 approval")
	m.as("bob", "approvals", "run", id).Expect(1, "only its proposer")
	m.MCO("approvals", "run", id, "--batch", "2").Expect(1, "unknown flag")
	m.MCO("approvals", "run", id, "--columns", "stdot").Expect(1, `did you mean "stdout"`)
	m.MCO("approvals", "run", id, "--format", "csv", "--sort-by", "stdot").Expect(1, "has no column")
	m.MCO("approvals", "run", id, "--dry-run", "--json").Expect(0).ExpectOutcomes(outcomes{web1: client.OK, web2: client.OK})

	// A rejection stops a request that the broker has already queued.
	m.stopWeb2()
	r := m.MCO("approvals", "run", id, "--queue", "1h").Expect(2, "1 ok, 1 queued")
	if strings.Contains(r.Stderr, "Batch") {
		t.Errorf("the run has steps that were not proposed: %v", r)
	}
	queued := m.NewestJob()
	m.as("carol", "approvals", "reject", id, "--comment", "not today").Expect(0, "rejected by cert=carol")
	m.startWeb2()
	m.MCO("jobs", "watch", queued).Expect(2, "rejected by cert=carol")
	m.MCO("approvals", "run", id).Expect(1, "rejected by cert=carol")
	m.as("carol", "approvals", "approve", id, "--yes").Expect(1, "rejected")
	m.MCO("approvals", "list").Expect(0, "no such proposals")
	m.MCO("approvals", "show", strings.ToUpper(id[:8])).Expect(0, "looks right", "not today", queued)

	brief := m.propose(mark.Call("-I", web2, "--expires", "1s")...)
	fleettest.Eventually(t, "the proposal expires", func() bool {
		return strings.Contains(m.MCO("approvals", "list", "--all", "--limit", "1").Stdout, "expired")
	})
	m.MCO("approvals", "run", brief).Expect(1, "expired at")
	mark.Expect(web1)
}

func TestAnApprovedRestartOfTheOneServiceThatARuleAllows(t *testing.T) {
	m := newTeam(t, "x509")
	log := m.write("restarts", "")
	for _, service := range []string{"nginx", "postgresql"} {
		m.write("init.d/"+service, "#!/bin/sh\ncase $1 in\nstatus) ;;\n*) echo "+service+" $1 >>"+log+" ;;\nesac\n")
	}
	m.Append(m.NodeFile(web1, "server.cfg"), "agents = rpcutil, service",
		"plugin.service.init_dir = "+filepath.Join(m.Dir, "init.d"), "plugin.service.settle = 10ms")
	m.write(m.NodeFile(web1, "policies/service.policy"),
		"policy default deny\nallow with 1 of sre\tdevelopers\trestart\tinput('service').value=nginx\n")
	m.StartAll()
	m.MCO("service", "restart", "nginx", "-I", web1).Expect(2, "1 denied", "--propose")
	m.MCO("approvals", "run", m.approved("service", "restart", "postgresql", "-I", web1)).Expect(2, "1 denied")
	id := m.approved("service", "restart", "nginx", "-I", web1)
	m.MCO("approvals", "show", id).Expect(0, "Action: service restart", "service=nginx")
	m.MCO("approvals", "run", id).Expect(0, "1 ok")
	if got := fleettest.Read(t, log); got != "nginx restart\n" {
		t.Errorf("the scripts were called with %q", got)
	}
}

func TestARunGoesOnPastTheNodeThatFailed(t *testing.T) {
	m := startTeam(t)
	id := m.approved("shell", "run", "test $"+fleettest.NodeVariable+" != web1", "-F", "environment=production",
		"--batch", "1", "--lock", "deploy")
	held, err := m.clientOf("bob").Lock(t.Context(), "deploy")
	fleettest.Check(t, err)
	m.MCO("approvals", "run", id).Expect(4)
	held.Release()
	m.MCO("approvals", "run", id).Expect(2, "1 skipped, 1 failed", "mco approvals run "+id)
	m.MCO("approvals", "run", id, "--json").Expect(0, "left out 1 node").ExpectOutcomes(outcomes{web2: client.OK})
	m.MCO("jobs", "list", "--node", web2, "--outcome", "ok").Expect(0, "(approved by cert=bob) command=")
	m.MCO("jobs", "show", m.NewestJob(), "--json").Expect(0, `"approvers":["cert=bob"]`, `"proposal":"`+id)
	m.stopWeb2()
	m.MCO("approvals", "run", id).Expect(1, "every node of proposal "+id+" has run it")
	m.MCO("approvals", "run", m.approved("shell", "run", "echo live", "-I", web1), "--tail").Expect(0, "web1", "live")
}

func TestANodeThatHasLostTheAgentFails(t *testing.T) {
	m := startTeam(t)
	m.MCO("shell", "run", "true", "--all").Expect(2, "1 ok, 2 denied")
	id := m.approved("jobs", "retry", m.NewestJob())
	m.stopWeb2()
	m.Append(m.NodeFile(web2, "server.cfg"), "agents = rpcutil")
	m.startWeb2()
	m.MCO("approvals", "run", id, "--json").Expect(2).ExpectOutcomes(outcomes{web1: client.OK, web2: client.Failed})
}

func TestWhatCannotBeProposedRunsNothing(t *testing.T) {
	m := startTeam(t)
	mark := m.Mark()
	propose := func(args ...string) fleettest.Result { return m.MCO(append(args, "--propose", "--reason", "why")...) }
	m.MCO(mark.Call("-I", dev1, "--propose")...).Expect(1, "needs --reason")
	m.MCO(mark.Call("-I", dev1, "--expires", "1h")...).Expect(1, "--expires needs --propose")
	propose(mark.Call()...).Expect(1, "--all")
	propose(mark.Call("-I", dev1, "--expires", "31d")...).Expect(1, "30 days")
	propose(mark.Call("-I", dev1, "--detach")...).Expect(1, "give it to mco approvals run")
	propose(mark.Call("-I", "nosuch")...).Expect(1)
	propose("inventory", dev1).Expect(1, "cannot be proposed")
	propose("file", "get", "/etc/hostname", m.Dir, "-I", dev1).Expect(1, "cannot be proposed")
	propose("puppet", "runall", "1", "--rerun", "1h", "--all").Expect(1, "cannot be proposed")
	r := propose("rpc", "filemgr", "put", "file="+m.Dir+"/key", "content=hunter2", "-I", dev1).Expect(1, "--secret content=")
	if strings.Contains(r.Stderr, "hunter2") {
		t.Errorf("the message has the secret: %v", r)
	}
	m.MCO("approvals", "list", "--all", "--json").Expect(0, "[]")
	mark.Expect()

	c, err := client.Connect(t.Context(), client.Options{ConfigFile: m.UserConfig("alice"), ProposeOnly: true})
	fleettest.Check(t, err)
	defer c.Close()
	req := client.Request{Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text("true")}}
	req.Nodes = []string{dev1}
	if _, err := c.Call(t.Context(), req, client.Observer{}); err == nil {
		t.Error("a client that may only propose ran a command")
	}
}

func TestUnderPSKNothingIsProposed(t *testing.T) {
	m := newTeam(t, "psk")
	m.StartAll()
	m.MCO("shell", "run", "true", "--all", "--propose", "--reason", "why").Expect(1, "use x509 or sshkey")
	book := m.playbook("steps: [{nodes: {names: web1}, action: shell.run, inputs: {command: id}}]")
	m.MCO("playbook", "run", book, "--propose", "--reason", "why").Expect(1, "use x509 or sshkey")
}

func TestHiddenCharactersAreShown(t *testing.T) {
	m := startTeam(t)
	r := m.MCO("shell", "run", "restart ng\u0456nx\u200b #\u202e\r\x1b[2K\n     Nodes: none", "-I", web1, "--propose",
		"--reason", "routine\n    Action: rpcutil ping", "--secret", "env.TOKEN=sdb://vault/app", "--json").Expect(0)
	var p client.Proposal
	fleettest.Check(t, json.Unmarshal([]byte(r.Stdout), &p))
	for _, command := range [][]string{{"show", p.ID}, {"approve", p.ID, "--yes"}} {
		r := m.as("bob", append([]string{"approvals"}, command...)...).Expect(0,
			`command="restart ng\u0456nx\u200b #\u202e\r\x1b[2K\n \x20`, `"routine\n \x20`,
			"env.TOKEN is the secret sdb://vault/app")
		if strings.ContainsFunc(r.Stdout+r.Stderr, func(c rune) bool { return c > '~' || c < ' ' && c != '\n' }) {
			t.Errorf("not all is visible: %v", r)
		}
	}
}

func TestAProposedFileIsTheOneThatIsWritten(t *testing.T) {
	m := startTeam(t)
	// The tree is large enough for a plain copy to leave out the files that a node has.
	large := strings.Repeat("x", 2*protocol.ChunkSize)
	source, tree := m.write("app.conf", "approved"), filepath.Dir(m.write("tree/large", large))
	m.write("tree/small", "approved")
	m.write("tree.copy/large", large)
	file := m.approved("file", "put", source, source+".copy", "-I", web1)
	folder := m.approved("file", "put", "-r", tree, tree+".copy", "-I", web1)
	m.MCO("approvals", "show", file).Expect(0, "sha256 "+protocol.Sum([]byte("approved")).String()+" (8 bytes)")
	if _, err := os.Stat(source + ".copy"); err == nil {
		t.Error("proposing wrote the file")
	}
	m.as("bob", "approvals", "approve", file, "--yes", "--compare", source).Expect(0, "app.conf is the file of call 1")
	m.as("bob", "approvals", "show", folder, "--compare", tree).Expect(0, "tree is the file of call 1")
	m.write(source, "swapped")
	m.write("tree/small", "swapped")
	m.as("carol", "approvals", "approve", file, "--yes", "--compare", source).Expect(1, "differs from every file")
	m.as("carol", "approvals", "approve", folder, "--yes", "--compare", tree).Expect(1, "differs from every file")
	m.MCO("approvals", "show", file).Expect(0, "open, 1 approval")
	fleettest.Check(t, os.RemoveAll(tree))
	m.Broker.Stop()
	m.StartBroker()
	m.AwaitOnline(m.Names...)
	for id, path := range map[string]string{file: source + ".copy", folder: tree + ".copy/small"} {
		m.MCO("approvals", "run", id).Expect(0)
		if got := fleettest.Read(t, path); got != "approved" {
			t.Errorf("%s holds %q", path, got)
		}
	}
}

func TestAProposedBundleIsInstalled(t *testing.T) {
	m := startTeam(t)
	dir := filepath.Dir(filepath.Dir(m.write("bundle/data/common.yaml", "colour: blue\n")))
	m.MCO("bundle", "push", dir, "-F", "environment=production").Expect(2, "--propose")
	id := m.approved("bundle", "push", dir, "-F", "environment=production")
	m.MCO("approvals", "show", id).Expect(0, "Bundle: serial ", `that matches {"facts":["environment=production"]}`)
	fleettest.Check(t, os.RemoveAll(dir))
	m.MCO("bundle", "diff", "--proposal", id).Expect(0, "+colour: blue")
	m.MCO("approvals", "run", id).Expect(0, "2 ok", "Current: bundle")
}

func TestTheGoAPI(t *testing.T) {
	m := startTeam(t)
	ctx, alice, bob := t.Context(), m.clientOf("alice"), m.clientOf("bob")
	req := client.Request{Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text("echo '<&>'")}}
	req.Nodes, req.Reason = []string{web1, web2}, "CHG-2"
	var ids []string
	for range 60 { // That is more than a page.
		p, err := alice.Propose(ctx, req, client.ProposeOptions{Life: time.Hour})
		fleettest.Check(t, err)
		ids = append(ids, p.ID)
	}
	waiting, err := bob.Proposals(ctx, client.ProposalQuery{Waiting: true})
	if err != nil || len(waiting) != len(ids) {
		t.Fatalf("%d proposals are waiting: %v", len(waiting), err)
	}
	fleettest.Check(t, waiting[0].Approve(ctx, ""))
	fleettest.Check(t, waiting[1].Approve(ctx, ""))

	p, err := alice.Proposal(ctx, waiting[0].ID)
	fleettest.Check(t, err)
	summary, err := p.Run(ctx, client.Observer{})
	if err != nil || summary.Counts[client.OK] != 2 {
		t.Fatalf("the run gave %+v, %v", summary, err)
	}
	if _, err := p.Run(ctx, client.Observer{}); !errors.Is(err, client.ErrNoTargets) {
		t.Errorf("a second run gave %v", err)
	}

	// A proposal that was read before its withdrawal does not run after it.
	p, err = alice.Proposal(ctx, waiting[1].ID)
	fleettest.Check(t, err)
	fleettest.Check(t, p.Withdraw(ctx, ""))
	if _, err := p.Run(ctx, client.Observer{}); err == nil || !strings.Contains(err.Error(), "withdrawn") {
		t.Errorf("the run of a withdrawn proposal gave %v", err)
	}
}

func TestAProposerWhoseKeyIsUnknownIsNotShown(t *testing.T) {
	m := newTeam(t, "sshkey")
	m.StartAll()
	id := m.approved("shell", "run", "true", "-I", web1)
	for _, user := range []string{"alice", "carol"} {
		m.Append(m.UserConfig(user), "plugin.sshkey.server.authorized_keys = "+m.Dir+"/none/%u")
	}
	m.as("carol", "approvals", "approve", id, "--yes").Expect(1, "cannot be trusted")
	m.as("carol", "approvals", "list").Expect(0, "left out a proposal", "no such proposals")
	// The node has bob's key, though alice lacks it.
	m.MCO("approvals", "show", id).Expect(0, "NOT VERIFIED: approved by sshkey=bob", "0 approvals")
	m.MCO("approvals", "run", id).Expect(0)
}

func TestAProposalKeepsTheNodesThatSaidTheyMatch(t *testing.T) {
	m := startTeam(t)
	m.stopWeb2()
	mark := m.Mark()
	id := m.approved(mark.Call("-F", "environment=production", "-S", `fstat("/").present=1`)...)
	m.MCO("approvals", "run", id, "--json").Expect(0).ExpectOutcomes(outcomes{web1: client.OK})
	mark.Expect(web1)
}
