package console

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// guardedPolicies returns the files of a folder of policies.
func guardedPolicies() map[string]string {
	const policy = "policy default deny\nallow\tcert=alice\t*\t*\nallow with 1 of sre\tcert=bob\t*\t*\n"
	return map[string]string{"groups": "sre cert=alice\n", "shell.policy": policy, "bundle.policy": policy}
}

// newApprovalsFleet starts a lab in which bob needs the approval of alice, who administers it.
func newApprovalsFleet(t *testing.T, nodes string) *fleettest.Fleet {
	f := fleettest.New(t, "--nodes", nodes, "--agents", "shell,bundle", "--user", "alice", "--user", "bob")
	for _, node := range f.Names {
		for name, text := range guardedPolicies() {
			fleettest.Check(t, os.WriteFile(f.NodeFile(node, "policies", name), []byte(text), 0o600))
		}
	}
	f.StartAll()
	return f
}

func proposeAsBob(f *fleettest.Fleet, args ...string) (id string) {
	args = append(args, "--propose", "--reason", "<b>CHG-1042</b> clears the cache", "--config", f.UserConfig("bob"))
	return strings.TrimSpace(f.MCO(args...).Expect(0).Stdout)
}

func consoleOf(t *testing.T, f *fleettest.Fleet, user string, flags ...string) *consoletest.Console {
	c := consoletest.Start(t, f, append(flags, "--config", f.UserConfig(user))...)
	c.Await("/approvals", "Waiting for me")
	return c
}

// proposalForm returns the form of the dialog that confirms a verb.
func proposalForm(t *testing.T, c *consoletest.Console, id, verb string) url.Values {
	t.Helper()
	return url.Values{"once": {consoletest.Key(t, c.Get("/approvals/"+id+"/confirm/"+verb))}, "comment": {"<i>Read</i>"}}
}

func actOnProposal(t *testing.T, c *consoletest.Console, id, verb string) consoletest.Reply {
	t.Helper()
	reply := c.Act("/approvals/"+id+"/"+verb, proposalForm(t, c, id, verb))
	if reply.Error != "" {
		t.Fatalf("%s: %s", verb, reply.Error)
	}
	return reply
}

func TestProposalIsShownExactlyApprovedAndRunOnce(t *testing.T) {
	t.Parallel()
	f := newApprovalsFleet(t, "2")
	marks := t.TempDir() + "/marks"
	id := proposeAsBob(f, "shell", "run", "--all", "--batch", "1", "echo x >>"+marks+" # \u0430dmin \u202e\x1b[2K")
	alice, bob := consoleOf(t, f, "alice"), consoleOf(t, f, "bob")
	expectShown(t, alice.Get("/approvals"), id)
	expectShown(t, bob.Get("/approvals"), "Nothing is waiting")
	expectShown(t, bob.Get("/approvals?tab=mine"), id)
	expectShown(t, alice.Get("/approvals/"+id), `# \u0430dmin \u202e\x1b[2K"`, "node1.lab", "node2.lab", "--batch 1")

	refuse := func(c *consoletest.Console, path, why string) {
		t.Helper()
		expectShown(t, c.Act("/approvals/"+path, proposalForm(t, c, id, "approve")).Error, why)
	}
	refuse(alice, id[:8]+"/approve", "whole id")
	refuse(alice, id+"/run", "only its proposer")
	refuse(alice, id+"/withdraw", "only its proposer")
	refuse(bob, id+"/approve", "your own proposal")
	actOnProposal(t, alice, id, "approve")
	expectShown(t, alice.Get("/approvals/"+id), "You have approved it", "<i>Read</i>", "1 approval")
	f.MCO("approvals", "show", id).Expect(0, "approved by cert=alice", "<i>Read</i>")

	dry := proposalForm(t, bob, id, "run")
	dry.Set("dry", "1")
	if reply := bob.Act("/approvals/"+id+"/run", dry); reply.Error != "" || reply.Redirect == "" {
		t.Fatalf("the dry run was answered with %+v", reply)
	}
	form := proposalForm(t, bob, id, "run")
	job := bob.Act("/approvals/"+id+"/run", form).Redirect
	if again := bob.Act("/approvals/"+id+"/run", form).Redirect; job == "" || again != job {
		t.Fatalf("the form led to %q, and then to %q", job, again)
	}
	bob.Await("/history", "2 ok", "approved by cert=alice")
	expectShown(t, bob.Get("/approvals/"+id), job)
	refuse(bob, id+"/run", "every node")
	if ran := fleettest.Read(t, marks); ran != "x\nx\n" {
		t.Errorf("two nodes wrote %q", ran)
	}

	actOnProposal(t, bob, id, "withdraw")
	expectShown(t, alice.Get("/approvals?tab=all"), "withdrawn")
	other := proposeAsBob(f, "shell", "run", "--all", "true")
	actOnProposal(t, alice, other, "reject")
	refuse(bob, other+"/run", "rejected by cert=alice")
}

func TestProposedPushWarnsOfItsFilterAndRuns(t *testing.T) {
	t.Parallel()
	f := newApprovalsFleet(t, "2")
	id := proposeAsBob(f, "bundle", "push", writeBundle(t), "--all")
	alice, bob := consoleOf(t, f, "alice"), consoleOf(t, f, "bob")
	expectShown(t, alice.Get("/approvals/"+id), "serial 1, sha256 ", "EVERY OTHER NODE")
	expectShown(t, alice.Get("/approvals/"+id+"/confirm/approve"), "EVERY OTHER NODE")
	expectShown(t, alice.Get("/approvals/"+id+"/changes"), "policies/bundle.policy", "+sre cert=alice")
	actOnProposal(t, alice, id, "approve")
	actOnProposal(t, bob, id, "run")
	fleettest.Eventually(t, "the bundle is current", func() bool {
		return strings.Contains(f.MCO("bundle", "status", "--json").Stdout, `"current"`)
	})
	listed := alice.Await("/history?action=bundle.install", "serial 1, sha256 ", "2 ok")
	if strings.Contains(listed, "signature=") {
		t.Errorf("the history has the push's raw inputs:\n%s", listed)
	}
}

func TestProposedPlaybookIsShownByItsCallsAndRuns(t *testing.T) {
	t.Parallel()
	f := newApprovalsFleet(t, "2")
	book := writeTwoSteps(t, f)
	id := proposeAsBob(f, "playbook", "run", book)
	alice, bob := consoleOf(t, f, "alice"), consoleOf(t, f, "bob", "--playbooks", filepath.Dir(book))
	expectShown(t, alice.Get("/approvals/"+id), "deploy.yaml", "Call 2 of 2, for the step switch", "command=echo switch")
	actOnProposal(t, alice, id, "approve")
	expectShown(t, bob.Get("/approvals/"+id+"/confirm/run"), `action="/run/proposal/`+id+`"`)
	if reply := bob.Act("/run/proposal/"+id, proposalForm(t, bob, id, "run")); reply.Error != "" {
		t.Fatal(reply.Error)
	}
	bob.Await("/history?action=playbook", "playbook deploy", "2 ok")
}
