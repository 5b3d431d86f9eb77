//go:build unix

package delivery_test

import (
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// restartAlone returns a fleet whose broker has just restarted, and whose nodes are stopped.
func restartAlone(t *testing.T, nodes string) *fleettest.Fleet {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", nodes)
	f.Broker.Stop()
	for _, node := range f.Nodes {
		node.Kill()
	}
	f.StartBroker()
	return f
}

func TestACallWaitsWhileTheFleetIsReturning(t *testing.T) {
	f := restartAlone(t, "4")
	// The call is only for the last node, so it learns of the progress from the broker.
	last := f.Names[len(f.Names)-1]
	call := f.StartMCO("rpc", "rpcutil", "ping", "--json", "-I", last)
	for _, identity := range f.Names {
		time.Sleep(4 * time.Second) // The slow return is the fault under test.
		f.StartNode(identity)
	}
	call.Wait().Expect(0).ExpectOutcomes(outcomes{last: client.OK})
}

func TestAFlappingNodeDoesNotProlongTheWait(t *testing.T) {
	f := restartAlone(t, "2")
	link := f.Link(f.NodeFile(node1, "server.cfg"))
	f.StartNode(node1)
	call := f.StartMCO("rpc", "rpcutil", "ping", "--json", "-I", node2)
	fleettest.Eventually(t, "the call ends", func() bool {
		time.Sleep(time.Second) // The node has time to register.
		reconnect(link)
		return !call.Running()
	})
	call.Wait().ExpectOutcomes(outcomes{node2: client.Down})
	if link.Connections() < 3 {
		t.Errorf("the node connected only %d times", link.Connections())
	}
}
