//go:build upgrade && linux

package upgrade_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// upgradeAll starts this version's broker and nodes in place of those that the
// test has ended.
func (f *fleet) upgradeAll() {
	f.t.Helper()
	f.Bin = f.newBin
	f.StartBroker()
	f.startNodes(f.Names...)
}

func TestANodesJournalOpens(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.StartBroker()
	f.startNodes(node1)
	finished, interrupted := f.Mark(), f.Mark()
	finishedJob, interruptedJob := f.detach(finished.Hold("--all")...), f.detach(interrupted.Hold("--all")...)
	finished.Await(node1)
	interrupted.Await(node1)

	// One action ends while there is no broker, and the node dies during the other.
	f.Broker.Stop().Expect(0)
	finished.Release()
	fleettest.Eventually(t, "the journal has the result", func() bool {
		results, err := filepath.Glob(f.NodeFile(node1, "state", "requests", "*.result"))
		return err == nil && len(results) == 1
	})
	f.Nodes[node1].Kill()

	f.upgradeAll()
	f.MCO("jobs", "watch", finishedJob, "--json").Expect(0, `"exitcode":0`).ExpectOutcomes(outcomes{node1: client.OK})
	f.MCO("jobs", "watch", interruptedJob, "--json").Expect(2, "interrupted").ExpectOutcomes(outcomes{node1: client.Failed})
	finished.Expect(node1)
	interrupted.Expect(node1)
}

func TestAStartedShellJobGoesOn(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.StartBroker()
	f.startNodes(node1)
	// The job also ends when the test's folder is removed.
	release := filepath.Join(f.Dir, "release")
	command := fmt.Sprintf("echo before; while [ -d '%s' ] && [ ! -e '%s' ]; do sleep 0.1; done; echo after; exit 3", f.Dir, release)
	replies := decode[[]struct{ Data struct{ Handle string } }](t, f.MCO("shell", "start", "--all", "--json", command).Expect(0))
	handle := replies[0].Data.Handle
	before := f.MCO("shell", "list", "--json").Expect(0, handle, `"status":"running"`)
	f.stopNode(node1)
	f.Broker.Stop().Expect(0)

	f.upgradeAll()
	expectNothingLost(t, before, f.MCO("shell", "list", "--json").Expect(0))
	f.Append(release)
	f.MCO("shell", "watch", "--json", handle).Expect(2, `"stdout":"before\nafter\n"`, `"exitcode":3`)
}

// The rules go into the network namespace that TestMain made. They name only
// addresses that are reserved for documentation, so the other tests are unaffected.
func TestFirewallRulesAreRestored(t *testing.T) {
	nft := func(args ...string) fleettest.Result {
		return fleettest.Start(t, exec.Command("nft", args...)).Wait().Expect(0)
	}
	f := newFleet(t, 1, "firewall")
	f.StartBroker()
	f.startNodes(node1)
	f.MCO(strings.Fields("firewall add drop --port 80 --hosts 192.0.2.0/24")...).Expect(0, "Added")
	f.MCO(strings.Fields("firewall add allow --port 80 --hosts 192.0.2.7 --comment proxy")...).Expect(0, "Added")
	f.MCO(strings.Fields("firewall add drop --direction out --protocol udp --port 50-60 --hosts 2001:db8::/32")...).Expect(0, "Added")
	before := f.MCO("firewall", "list", "--json").Expect(0, "192.0.2.7", "proxy")
	f.stopNode(node1)
	f.Broker.Stop().Expect(0)
	nft("flush", "ruleset") // A reboot empties the kernel's rules in the same way.

	f.upgradeAll()
	expectNothingLost(t, before, f.MCO("firewall", "list", "--json").Expect(0))
	nft("list", "ruleset").Expect(0, "192.0.2.0/24", "192.0.2.7", "2001:db8::/32", "50-60")
}
