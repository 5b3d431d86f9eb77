//go:build upgrade && linux

package upgrade_test

import (
	"os"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestANodeOfTheLastReleaseDeniesByARuleThatItCannotRead(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.Bin = f.newBin
	f.StartBroker()
	f.startNodes(node2)
	f.Bin = f.oldBin
	f.startNodes(node1)
	f.Bin = f.newBin

	for _, policy := range []string{
		"allow\t*\trun\tinput('command').value=true\n",
		"allow\t*\trun\tnot input('command').value=false\n",
		"policy default allow\ndeny\t*\trun\tinput('command').value=false\n",
		"allow\t/=/\trun\t*\n",
		"allow\t*\trun\t*\nallow with 1 of sre\t*\t*\t*\n",
		"allow\t*\trun\t*\nallow with reason\t*\t*\t*\n",
		"allow\t* key=SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU\trun\t*\n",
	} {
		for _, node := range []string{node1, node2} {
			fleettest.Check(t, os.WriteFile(f.NodeFile(node, "policies", "shell.policy"), []byte(policy), 0o644))
		}
		f.MCO("shell", "run", "true", "-I", node1).Expect(2, "denied", "shell.policy:")
		f.MCO("shell", "run", "true", "-I", node2).Expect(0)
	}

	// A call with a reason is not sent to it.
	f.MCO("rpc", "rpcutil", "ping", "--reason", "INC-1", "--json").
		Expect(2, "version 1.0.0", "without a reason").ExpectOutcomes(outcomes{node1: client.Failed, node2: client.OK})
}
