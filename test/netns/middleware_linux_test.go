//go:build integration

package netns

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestATrialChecksMCollectivesMiddleware(t *testing.T) {
	s := newSite(t)
	s.Nodes[node].Stop()
	// Nothing else listens in this namespace, so the port is free.
	fleettest.Start(t, exec.Command("redis-server", "--bind", "10.77.0.1", "--port", "6379",
		"--protected-mode", "no", "--save", ""))
	const settings = "connector = redis\nplugin.redis.host = 10.77.0.1\nplugin.redis.port = 6379\n" +
		"securityprovider = psk\nplugin.psk = a key for this test alone\n"
	server := "identity = " + node + "\nstatedir = state\nfacts.builtin = false\nagents = iptables\n" +
		"plugin.rpcaudit.logfile = audit.log\nplugin.actionpolicy.allow_unconfigured = 1\n"
	fleettest.Check(t, os.RemoveAll(filepath.Dir(s.NodeFile(node, "policies", "iptables.policy"))))
	fleettest.Check(t, os.WriteFile(s.NodeFile(node, "server.cfg"), []byte(settings+server), 0o600))
	fleettest.Check(t, os.WriteFile(s.UserConfig(s.User), []byte(settings), 0o600))
	s.startNode()

	// With a node's name, discovery ends at its answer, so it can be given a long time.
	iptables := func(action, address string) fleettest.Result {
		return s.MCO("iptables", action, address, "-I", node, "--discovery-timeout", "30")
	}
	iptables("block", "10.77.0.2").Expect(0)
	iptables("isblocked", "10.77.0.2").Expect(0, ": true\n")
	iptables("block", "10.77.0.1").Expect(2, "undone", "10.77.0.1:6379")
	iptables("isblocked", "10.77.0.1").Expect(0, ": false\n")
}
