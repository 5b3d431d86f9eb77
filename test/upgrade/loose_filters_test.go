//go:build upgrade && linux

package upgrade_test

import "testing"

// The last release has no escaped quotes, and takes FStat for a function that it lacks.
func TestANodeThatCannotReadAFilterIsNotLeftOutSilently(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.StartBroker()
	f.startNodes(node1)
	f.Bin = f.newBin
	filters := []string{`Agent('rpcutil').name=rpcutil`, `Fact('none').exists=false`, `not motto='it\'s'`}
	for _, text := range filters {
		f.MCO("ping", "-S", text).Expect(1)
	}

	f.Broker.Stop()
	f.StartBroker()
	f.awaitConnected(true, node1)
	for _, text := range filters {
		f.MCO("ping", "-S", text).Expect(1, node1+" cannot read this filter until it is upgraded")
	}
	f.MCO("ping", "-S", `agent('rpcutil').name=rpcutil and not root='C:\'`).Expect(0, node1)
}
