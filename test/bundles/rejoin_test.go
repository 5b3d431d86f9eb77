//go:build unix

package bundles_test

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestANodeThatReconnectsUnchanged(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "x509", "2")
	link, monitor := m.Link(m.NodeFile(node2, "server.cfg")), m.Monitor(m.BrokerConfig())
	m.start(node2)

	// Having missed nothing, it asks one question. After two minutes it may also ask for bundles.
	m.Broker.Stop().Expect(0)
	m.StartBroker()
	m.AwaitOnline(node2)
	monitor.Await("/metrics", `_count{operation="rejoin"} 1`)
	for _, op := range []string{"hello", "revocations"} {
		if strings.Contains(monitor.Get("/metrics"), `operation="`+op+`"`) {
			t.Errorf("it also asked %s", op)
		}
	}

	// It has what it missed by the time that it is registered, and so before it gets any queued job.
	m.StartNode(node1)
	m.AwaitOnline(node1, node2)
	whileAway := func(change func()) {
		link.Cut()
		m.AwaitOnline(node1)
		change()
		link.Restore()
		m.AwaitOnline(node1, node2)
	}
	whileAway(func() { m.MCO("cert", "revoke", "cert=bob", "--yes").Expect(0) })
	if !strings.Contains(fleettest.Read(t, m.NodeFile(node2, "state", "revoked-callers.pem")), "CRL") {
		t.Error("it registered without the revocation")
	}
	whileAway(func() { m.push("alice", "--all", "--online").Expect(0) })
	m.as("carol", "rpc", "rpcutil", "ping", "-I", node2).Expect(2, "1 denied")
}
