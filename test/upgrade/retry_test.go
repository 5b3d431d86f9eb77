//go:build upgrade && linux

package upgrade_test

import (
	"testing"

	"example.org/muster/client"
)

// The nodes stay at the last release throughout.
func TestRetriesAndQueuesWithTheLastRelease(t *testing.T) {
	f := newFleet(t, 3, "shell")
	f.StartBroker()
	f.startNodes(f.Names...)
	failingRollout := func() (id string) {
		f.MCO("shell", "run", "--all", "--canary", "1", "--batch", "2", "false").Expect(2, "2 skipped")
		return f.newestJob()
	}
	fromOldClient := failingRollout()
	f.Bin = f.newBin
	throughOldBroker := failingRollout()
	f.Broker.Stop()
	f.StartBroker()
	f.awaitConnected(true, f.Names...)

	stopped := outcomes{node1: client.Failed, node2: client.Skipped, node3: client.Skipped}
	for _, id := range []string{fromOldClient, throughOldBroker} {
		f.MCO("jobs", "retry", id, "--json").Expect(2, "one node at a time").ExpectOutcomes(stopped)
	}
	f.MCO("jobs", "retry", fromOldClient, "--batch", "100%").Expect(2, "3 failed")
	f.MCO("jobs", "retry", failingRollout(), "--json").Expect(2, "--canary 1 --batch 2").ExpectOutcomes(stopped)

	f.stopNode(node3)
	const caveat = "if the node has the default max_queue of 7d"
	f.MCO("shell", "run", "-I", node3, "--queue", "30d", "true").Expect(2, caveat)
	f.MCO("jobs", "show", f.newestJob()).Expect(2, caveat)
}
