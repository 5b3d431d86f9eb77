package trust_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/securitytest"
)

// auditedFleet writes a lab whose administrator is alice. Bob and carol are operators.
func auditedFleet(t *testing.T, logins string) *fleettest.Fleet {
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell", "--user", "alice", "--user", "bob", "--user", "carol")
	if logins == "certificates" {
		return f
	}
	file := filepath.Join(f.Dir, "logins")
	f.Append(f.BrokerConfig(), "broker.logins = "+file)
	// A role goes by the login, and not by the certificate.
	for name, login := range map[string]string{"alice": "login-alice", "bob": "login-bob", "carol": "login-carol"} {
		f.Append(file, "caller "+login+" pw-"+name)
		f.Append(f.UserConfig(name), "plugin.nats.pool.1.user = "+login, "plugin.nats.pool.1.password = pw-"+name)
	}
	f.Append(f.BrokerConfig(), "broker.admins = login-alice")
	return f
}

func expectRole(t *testing.T, f *fleettest.Fleet, user string, want client.Role) {
	t.Helper()
	f.User = user
	got, err := f.Client().Role(t.Context())
	if got != want || err != nil {
		t.Fatalf("the role of %s is %q (%v), want %q", user, got, err, want)
	}
}

func TestAnAuditorReadsEverythingAndAdministersNothing(t *testing.T) {
	for logins, prefix := range map[string]string{"certificates": "", "passwords": "login-"} {
		t.Run(logins, func(t *testing.T) {
			t.Parallel()
			f := auditedFleet(t, logins)
			f.Append(f.BrokerConfig(), "broker.auditors = "+prefix+"carol, "+prefix+"alice")
			fleettest.Check(t, os.Remove(f.NodeFile("node1.lab", "policies", "rpcutil.policy")))
			f.StartBroker()
			f.StartNode("node1.lab")
			f.AwaitOnline("node1.lab")
			expectRole(t, f, "alice", client.Administrator)
			expectRole(t, f, "bob", client.Operator)
			expectRole(t, f, "carol", client.Auditor)
			watch := f.StartMCO("watch")
			watch.AwaitOutput("Watching")

			f.User = "bob"
			held := f.Mark()
			running := strings.TrimSpace(f.MCO(held.Hold("-I", "node1.lab", "--detach")...).Expect(0).Stdout)
			held.Await("node1.lab")
			f.MCO("shell", "run", "echo bobs-output; false", "-I", "node1.lab").Expect(2)
			failed := f.NewestJob()
			book := filepath.Join(f.Dir, "fails.yaml")
			f.Append(book, "version: 1", "steps:", "  - {nodes: {names: node1.lab}, action: shell.run, inputs: {command: 'false'}}")
			run := regexp.MustCompile(`Run (\w+)`).FindStringSubmatch(f.MCO("playbook", "run", book).Expect(2).Stderr)[1]
			proposed, err := f.Client().Propose(t.Context(), client.Request{
				Selection: client.Selection{Nodes: []string{"node1.lab"}}, Reason: "bob's reason",
				Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text("true")},
			}, client.ProposeOptions{})
			fleettest.Check(t, err)
			if facts := f.MCO("nodes", "--facts", "role", "--format", "csv"); strings.Contains(facts.Stdout, ",web") {
				t.Errorf("an operator has read facts that the node's policy denies: %v", facts)
			}

			f.User = "carol"
			f.MCO("nodes", "--facts", "role", "--format", "csv").Expect(0, ",web")
			proposal, err := f.Client().Proposal(t.Context(), proposed.ID)
			fleettest.Check(t, err)
			securitytest.Want(t, proposal.Withdraw(t.Context(), ""), "only its proposer")
			fleettest.Check(t, proposal.Reject(t.Context(), ""))
			f.MCO("approvals", "list").Expect(0, "open, 0 approvals, 1 rejection")
			watch.AwaitOutput(failed[:8])
			f.MCO("jobs", "list").Expect(0, running[:8], failed[:8], run[:8])
			f.MCO("jobs", "show", failed[:8]).Expect(2, "bobs-output")
			f.MCO("jobs", "show", run[:8]).Expect(2, "fails.yaml")
			for _, change := range [][]string{
				{"jobs", "cancel", running},
				{"jobs", "cancel", "--kill", running},
				{"jobs", "retry", "--yes", failed},
				{"jobs", "cancel", run},
				{"jobs", "cancel", "--kill", run},
				{"playbook", "resume", "--yes", run},
			} {
				f.MCO(change...).Expect(1, "carol is an auditor, who may only read it")
			}
			f.Append(f.UserConfig("carol"), "plugin.x509.caller_ca_key = "+filepath.Join(f.Dir, "credentials/caller-ca.key"))
			for _, administration := range [][]string{
				{"token", "create"},
				{"token", "list"},
				{"token", "delete", "0123456789ab"},
				{"cert", "list"},
				{"cert", "revoke", "--node", "node1.lab", "--yes"},
				{"nodes", "forget", "node2.lab"},
				{"lock", "free", "deploy", "node2.lab"},
			} {
				f.MCO(administration...).Expect(1, "only an administrator may")
			}
			if shown := f.MCO("jobs", "show", running).Expect(2, "1 running"); strings.Contains(shown.Stdout, "ancelled") {
				t.Errorf("the auditor changed the job: %v", shown)
			}

			// An auditor's own jobs are like anyone's, and an operator sees none of them.
			f.MCO("shell", "run", "false", "-I", "node1.lab").Expect(2)
			own := f.NewestJob()
			f.MCO("jobs", "retry", own).Expect(2, "1 failed")
			f.User = "bob"
			f.MCO("jobs", "show", own).Expect(1, "no job that you may see")
		})
	}
}

func TestAuditorsChangeWhenTheBrokerRestarts(t *testing.T) {
	t.Parallel()
	f := auditedFleet(t, "certificates")
	f.StartBroker().AwaitOutput("the broker is listening")
	f.Append(f.BrokerConfig(), "broker.auditors = cert=carol", "broker.admins = bob")
	f.Broker.Signal(syscall.SIGHUP)
	f.Broker.AwaitOutput(`at the next restart keys=["broker.admins","broker.auditors"]`)
	expectRole(t, f, "carol", client.Operator)
	f.Broker.Stop()
	f.StartBroker()
	expectRole(t, f, "carol", client.Auditor)
}

func TestASharedLoginIsNoAuditor(t *testing.T) {
	t.Parallel()
	f := auditedFleet(t, "certificates")
	f.Append(f.BrokerConfig(), "broker.auditors = carol", "broker.shared_certs = carol")
	f.StartBroker()
	expectRole(t, f, "carol", client.Operator)
}
