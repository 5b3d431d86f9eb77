//go:build unix

package fleet_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestStockServer(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "3", "--agents", "audit")
	f.StartStockServer()
	f.StartNode(node1)
	f.StartNode(node2)
	fleettest.Eventually(t, "both nodes answer", func() bool { return f.MCO("find").Stdout == node1+"\n"+node2+"\n" })

	r := ping(f, "-F", "role=web", "--dt", "5").Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
	if strings.Count(r.Stderr, "no roster") != 1 {
		t.Errorf("the fallback must be said once: %v", r)
	}
	list := f.NodeFile(node1, "list")
	f.Append(list, node1, node2)
	// Once all the listed nodes have answered, discovery is over.
	ping(f, "--nodes", list, "--dt", "3600").Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK})
	f.MCO("rpc", "rpcutil", "get_fact", "fcat=role", "--nodes", list, "--dt", "3600").Expect(1, `did you mean "fact"`)
	f.Append(list, node3)
	f.MCO("nodes", "--facts", "role", "--format", "csv", "--nodes", list, "--dt", "5").
		Expect(2, "node1.lab,up,,web,\nnode2.lab,up,,db,\nnode3.lab,down,,,down: ")
	ping(f, "--nodes", list, "--dt", "5").Expect(2).
		ExpectOutcomes(outcomes{node1: client.OK, node2: client.OK, node3: client.Down})
	ping(f, "--detach").Expect(1, "Muster broker")
	f.MCO("watch", "--from", "oldest").Expect(1, "Muster broker")
	f.MCO("audit", "-I", node1, "--dt", "5").Expect(0, "rpcutil ping", "Searched 1 / 1 logs")
	ping(f, "-I", node1, "--propose", "--reason", "x").Expect(1, "proposals cannot be stored here: a stock NATS server")
	f.MCO("approvals", "list").Expect(1, "proposals cannot be stored here: a stock NATS server")
	f.MCO("bundle", "status").Expect(1, "bundles need mcod broker")

	book := f.NodeFile(node1, "book.yaml")
	f.Append(book, "steps: [{nodes: {names: "+node1+"}, action: rpcutil.ping, until: pong<0}]")
	f.MCO("playbook", "run", book).Expect(2, "does not meet", "cannot be resumed", "stock NATS server")
	f.MCO("playbook", "resume", "5c0e").Expect(1, "stock NATS server")
}
