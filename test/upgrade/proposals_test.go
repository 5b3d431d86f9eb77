//go:build upgrade && linux

package upgrade_test

import "testing"

func TestABrokerOfTheLastReleaseStoresNoProposal(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.Bin = f.oldBin
	f.StartBroker()
	f.Bin = f.newBin
	f.startNodes(node1)
	m := f.Mark()
	const message = "proposals cannot be stored here: the broker runs an earlier release"
	f.MCO(m.Call("--all", "--propose", "--reason", "why")...).Expect(1, message)
	f.MCO("approvals", "list").Expect(1, message)
	m.Expect()
}
