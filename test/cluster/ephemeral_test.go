//go:build unix

package cluster_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// The store does not hold ephemeral nodes, so a broker that starts learns of them from the others.
func TestARestartedBrokerFindsEveryEphemeralNode(t *testing.T) {
	t.Parallel()
	const nodes = 60
	f := fleettest.New(t, "--nodes", strconv.Itoa(nodes))
	c := &testCluster{Fleet: f, t: t, cluster: f.Cluster()}
	c.cluster.Join()
	for i, node := range f.Names {
		f.Append(f.NodeFile(node, "server.cfg"), "ephemeral = true", "plugin.nats.pool.1.port = "+c.cluster.Ports[i%2])
	}
	f.Append(f.UserConfig(f.User), "plugin.nats.pool.1.port = "+c.cluster.Ports[2])
	c.start(0, 1, 2)
	f.StartShard("1/1")
	f.AwaitOnline(f.Names...)

	for _, command := range [][]string{{"find"}, {"nodes", "list", "--json"}} {
		c.brokers[2].Stop().Expect(0)
		c.launch(2)
		listed := f.MCO(append(command, "-A", "rpcutil")...).Expect(0).Stdout
		missing := slices.DeleteFunc(slices.Clone(f.Names), func(node string) bool { return strings.Contains(listed, node) })
		if len(missing) > 0 {
			t.Errorf("%v left out %d nodes of %d", command, len(missing), nodes)
		}
		c.brokers[2].AwaitOutput("the cluster's store is open")
	}
}
