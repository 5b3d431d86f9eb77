//go:build browser

package console

import (
	"testing"

	"example.org/muster/internal/testkit/browsertest"
)

func TestOverviewAndHistoryInBrowser(t *testing.T) {
	f := newApprovalsFleet(t, "8")
	f.MCO("rpc", "rpcutil", "inventory").Expect(0)
	f.MCO("playbook", "run", writeTwoSteps(t, f)).Expect(0)
	proposeAsBob(f, "shell", "run", "--all", "true")
	tab := browsertest.Open(t, consoleOf(t, f, "alice"), "/")
	tab.AwaitText("#nodes-up", "8")
	tab.AwaitText("[data-check=failed]", "No job has failed")
	tab.AwaitText("[data-check=proposals]", "shell run")

	f.MCO("shell", "run", "-F", "role=web", "exit 3", "--reason", "<img src=x onerror=alert(1)>").Expect(2)
	f.Nodes["node2.lab"].Stop()
	tab.AwaitText("#nodes-down", "1")
	tab.AwaitText("#activity-failed", "1")
	tab.AwaitText("[data-check=down]", "node2.lab")
	tab.AwaitText("[data-check=failed]", "shell run")
	tab.AwaitText(".history-table", "<img src=x onerror=alert(1)>")
	tab.Await("[data-fact=role]")
	tab.Screenshots("overview")

	tab.Type("[name=facts]", "hostname\r")
	tab.Click("[data-fact=hostname] [title=node3]")
	tab.Await(`a[href="/nodes/node3.lab"]`)
	tab.Back()
	tab.Await("[data-fact=hostname]")

	tab.Click("[data-check=failed] .attention-head")
	tab.AwaitText("#history-results", "exit 3")
	if n := tab.Count(".history-table tbody tr"); n != 1 || tab.Count("main img") != 0 {
		t.Errorf("the failed jobs have %d rows, or an element from a reason", n)
	}
	tab.Go("/history")
	tab.Click(".history-toggle")
	tab.AwaitText("#history-results", "echo fetch", "echo switch")
	tab.Screenshots("history")
	tab.Type("#history-caller", "nobody")
	tab.AwaitText("#history-results", "No job matches")
}

func TestApprovalsInBrowser(t *testing.T) {
	f := newApprovalsFleet(t, "3")
	id := proposeAsBob(f, "shell", "run", "--all", "--batch", "1", "echo '<img src=x>' \u0430dmin")
	bob := consoleOf(t, f, "bob")
	tab := browsertest.Open(t, consoleOf(t, f, "alice"), "/approvals")
	tab.AwaitText("#proposals", "<b>CHG-1042</b>")
	tab.Screenshots("approvals")
	tab.Go("/approvals/" + id[:8])
	tab.AwaitText(".proposed-call", `<img src=x>' \u0430dmin`)
	if tab.Address() != "/approvals/"+id || tab.Count("main img, main b") != 0 {
		t.Errorf("the page is at %s, or has an element from the proposer's text", tab.Address())
	}
	tab.Screenshots("proposal")
	tab.Click("#approve")
	tab.AwaitText("#dialog", "Approve shell run by cert=bob on 3 nodes?")
	tab.Type("#comment", "Looks right")
	tab.Screenshots("proposal-approve")
	tab.DoubleClick("#confirm-approve")
	tab.AwaitText("#proposal-state", "1 approval", "Looks right")

	tab.Navigate(bob.NextAddress())
	tab.AwaitText("#status", "cert=bob")
	tab.Navigate(bob.URL + "/approvals/" + id)
	tab.Click("#run-proposal")
	tab.Click("#confirm-run")
	tab.AwaitText("#job-progress", "3 of 3")
}
