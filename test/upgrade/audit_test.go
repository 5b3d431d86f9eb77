//go:build upgrade && linux

package upgrade_test

import "testing"

func TestAuditReadsTheLinesOfTheLastReleaseAndNamesItsNodes(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.StartBroker()
	f.startNodes(node1, node2)
	f.MCO("rpc", "shell", "run", "command=echo before").Expect(0)
	f.MCO("rpc", "rpcutil", "get_fact", "fact=role").Expect(0)
	f.stopNode(node1)

	f.Bin = f.newBin
	f.Append(f.NodeFile(node1, "server.cfg"), "agents = shell, audit")
	f.Append(f.NodeFile(node1, "policies", "audit.policy"), "allow\tcert=operator\tread_log\t*\t*")
	f.startNodes(node1)
	f.MCO("audit", "--changing").
		Expect(2, `cert=operator  shell run  ok       command="echo before"`, "Found 1 request. Searched 1 / 2 logs",
			"needs mcod 1.1 or later\n    node2.lab")
	f.MCO("audit", "--node", node2).Expect(2, "needs mcod 1.1 or later")
}
