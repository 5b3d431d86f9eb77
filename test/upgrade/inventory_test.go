//go:build upgrade && linux

package upgrade_test

import "testing"

func TestTheInventoryComesFromTheNodesUnderABrokerOfTheLastRelease(t *testing.T) {
	f := newFleet(t, 2, "filemgr")
	f.StartBroker()
	f.startNodes(node1, node2)
	f.stopNode(node2)

	f.Bin = f.newBin
	f.MCO("nodes", "--facts", "role,os.family", "--format", "csv").
		Expect(2, ",web,Debian,\n", `,,,"not connected, and the roster gives no facts until the brokers are upgraded"`)
	f.MCO("nodes", "--format", "ansible").Expect(0, `"class_role__web":{"hosts":["node1.lab"]}`)
	f.MCO("diff", f.BrokerConfig()).Expect(2, "1 version on 1 node, unknown on 1 node")
}
