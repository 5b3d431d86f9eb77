//go:build unix

// Package audit_test searches the audit logs of real nodes.
package audit_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func search(t *testing.T, f *fleettest.Fleet, code int, flags ...string) (report client.AuditReport) {
	t.Helper()
	r := f.MCO(append([]string{"audit", "--json"}, flags...)...).Expect(code)
	fleettest.Check(t, json.Unmarshal([]byte(r.Stdout), &report))
	return report
}

// expect compares the entries, each as NODE CALLER ACTION OUTCOME.
func expect(t *testing.T, report client.AuditReport, want ...string) {
	t.Helper()
	var got []string
	for _, e := range report.Entries {
		node, caller := strings.TrimSuffix(e.Node, ".lab"), strings.TrimPrefix(e.Caller, "cert=")
		got = append(got, strings.Join([]string{node, caller, e.Action, string(e.Outcome)}, " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func rotate(t *testing.T, path, suffix string) {
	file, err := os.Create(path + suffix)
	fleettest.Check(t, err)
	zip := gzip.NewWriter(file)
	_, err = zip.Write([]byte(fleettest.Read(t, path)))
	fleettest.Check(t, errors.Join(err, zip.Close(), file.Close(), os.Remove(path)))
}

func TestAuditAnswersWhoDidWhat(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell,audit", "--user", "alice", "--user", "bob")
	policy := f.NodeFile("node2.lab", "policies", "shell.policy")
	fleettest.Check(t, os.WriteFile(policy, []byte("allow\tcert=alice\t*\t*\t*\n"), 0o600))
	f.StartAll()
	f.MCO("shell", "run", "echo '\x1b[2J' old", "-I", "node1.lab", "--reason", "ticket OPS-7").Expect(0)
	rotate(t, f.NodeFile("node1.lab", "audit.log"), "-20260301.gz")
	f.MCO("rpc", "rpcutil", "get_fact", "fact=role", "-I", "node2.lab").Expect(0)
	f.User = "bob"
	f.MCO("shell", "run", "true", "-I", "node2.lab").Expect(2)
	f.MCO("shell", "run", "false", "-I", "node1.lab").Expect(2)
	f.Append(f.NodeFile("node1.lab", "audit.log"), `{"version":1,"timestamp":"2026-`)
	f.User = "alice"
	held := f.Mark()
	f.MCO(held.Hold("-I", "node2.lab", "--detach")...).Expect(0)
	held.Await("node2.lab")
	newest := f.NewestJob()

	all := []string{
		"node2 alice run running", "node1 bob run failed", "node2 bob run denied", "node2 alice get_fact ok", "node1 alice run ok",
	}
	report := search(t, f, 0)
	expect(t, report, all...)
	oldest := report.Entries[4]
	if report.More || report.Entries[0].ID != newest || !report.Entries[2].Refused || report.Nodes[0].TornLines != 1 ||
		oldest.Reason != "ticket OPS-7" || !oldest.Changing || oldest.Millis == 0 {
		t.Errorf("the report is %+v", report)
	}
	for flags, want := range map[string][]string{
		"":                                all,
		"--node NODE1":                    {all[1], all[4]},
		"-I node2.lab --caller bob":       {all[2]},
		"--action rpcutil":                {all[3]},
		"--outcome failed,denied":         {all[1], all[2]},
		"--changing --caller alice":       {all[0], all[4]},
		"--search ops-7 --search old":     {all[4]},
		"--since 1h --outcome running":    {all[0]},
		"--until 1h":                      nil,
		"--action audit --limit 1 -I /1/": {"node1 alice read_log running"},
	} {
		expect(t, search(t, f, 0, strings.Fields(flags)...), want...)
	}
	if f.NewestJob() != newest {
		t.Error("a search was recorded as a job")
	}

	page := f.MCO("audit", "--limit", "2").
		Expect(0, "Found 2 requests. Searched 2 / 2 logs: 2 ok", "Skipped 1 torn line on node1.lab", "There are more")
	until := regexp.MustCompile(`--until (\S+)`).FindStringSubmatch(page.Stdout)[1]
	expect(t, search(t, f, 0, "--until", until), all[1:]...)
	f.MCO("audit").Expect(0, `command="echo '\x1b[2J' old" reason: "ticket OPS-7"`, `command=true denied: "`)
	f.MCO("audit", "--limit", "0").Expect(1, "--limit must be from 1 to 5000")
	f.MCO("audit", "--outcome", "bad").Expect(1, "is not an outcome")
	f.MCO("audit", "-F", "role=none").Expect(1, "no node matched")
}

func TestAuditAccountsForEveryNode(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "6", "--agents", "audit")
	// A right to all of rpcutil, or to every agent's search, is no right to the log.
	fleettest.Check(t, os.Remove(f.NodeFile("node2.lab", "policies", "audit.policy")))
	f.Append(f.NodeFile("node2.lab", "policies", "default.policy"), "allow\t*\tsearch get list status\t*\t*")
	f.Append(f.NodeFile("node2.lab", "server.cfg"), "plugin.actionpolicy.enable_default = true")
	f.Append(f.NodeFile("node3.lab", "server.cfg"), "rpcaudit = false")
	f.Append(f.NodeFile("node4.lab", "server.cfg"), "agents = rpcutil")
	f.Append(f.NodeFile("node6.lab", "audit.log.1.gz"), "this is no gzip file")
	f.StartAll()
	f.MCO("ping", "-I", "node6.lab").Expect(0)
	f.Nodes["node5.lab"].Stop()
	f.AwaitOnline("node1.lab", "node2.lab", "node3.lab", "node4.lab", "node6.lab")

	report := search(t, f, 2)
	expect(t, report, "node6 operator ping ok")
	want := []string{"ok: ", "denied: ", "failed: this node keeps no", "failed: the agent audit is inactive", "down: ", "failed: not all"}
	if len(report.Nodes) != len(want) {
		t.Fatalf("the nodes are %+v", report.Nodes)
	}
	for i, n := range report.Nodes {
		if got := string(n.Outcome) + ": " + n.Message; !strings.HasPrefix(got, want[i]) {
			t.Errorf("%s is %q, want %q", n.Node, got, want[i])
		}
	}
	f.MCO("audit").Expect(2, "Searched 1 / 6 logs: 1 ok, 1 down, 1 denied, 3 failed", "audit.log.1.gz")
	f.MCO("audit", "--node", "node4").Expect(2, "the agent audit is inactive")
	f.MCO("audit", "--node", "node5").Expect(3, "1 down")
	f.MCO("audit", "--node", "node1,typo").Expect(2, "no node has that name\n    typo")
	f.MCO("audit", "-I", "node1.lab", "--online").Expect(0, "Found 0 requests")
}

func TestAuditNamesTheApprovers(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell,audit", "--user", "alice", "--user", "bob")
	policy := []byte("allow with 1 of sre\tcert=alice\trun\t*\n")
	fleettest.Check(t, os.WriteFile(f.NodeFile("node1.lab", "policies", "shell.policy"), policy, 0o600))
	f.Append(f.NodeFile("node1.lab", "policies", "groups"), "sre cert=bob")
	f.StartAll()
	alice := f.Client()
	proposal, err := alice.Propose(t.Context(), client.Request{
		Selection: client.Selection{All: true}, Reason: "OPS-9",
		Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text("true")},
	}, client.ProposeOptions{})
	fleettest.Check(t, err)
	f.User = "bob"
	proposal, err = f.Client().Proposal(t.Context(), proposal.ID)
	fleettest.Check(t, err)
	fleettest.Check(t, proposal.Approve(t.Context(), ""))
	proposal, err = alice.Proposal(t.Context(), proposal.ID)
	fleettest.Check(t, err)
	_, err = proposal.Run(t.Context(), client.Observer{})
	fleettest.Check(t, err)

	f.MCO("audit", "--changing").Expect(0, `command=true reason: "OPS-9" approved by: cert=bob`)
	report, err := alice.Audit(t.Context(), client.AuditQuery{Search: client.Search{Changing: true}})
	fleettest.Check(t, err)
	if len(report.Entries) != 1 || report.Entries[0].Proposal != proposal.ID || report.Summary.ExitCode() != 0 {
		t.Errorf("the report is %+v", report)
	}
}
