//go:build integration

package netns

import (
	"errors"
	"net"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestFirewallFiltersTraffic(t *testing.T) {
	s := newSite(t)
	s.inside(func() error { return errors.Join(s.listen(80), s.listen(443), s.echoUDP("10.77.0.9:53")) })
	s.mco("firewall list").Expect(0, "No rules")
	s.mco("firewall add drop --port 80 --noop").Expect(0, "Would add: drop in tcp 80 from anywhere")
	s.passes("tcp", "10.77.0.2", "10.77.0.9:80")
	s.passes("tcp", "fd77::1", "[fd77::9]:80")
	s.passes("udp", "10.77.0.2", "10.77.0.9:53")

	s.mco("firewall add drop --port 80").Expect(0, "Added")
	s.mco("firewall add allow --port 80 --hosts 10.77.0.3 --comment old").
		Expect(0, "Added: allow in tcp 80 from 10.77.0.3/32")
	s.mco("firewall add allow --port 80 --hosts 10.77.0.3/32").Expect(0, "Already there")
	s.mco("rpc firewall add verdict=allow port=80 hosts=10.77.0.3 comment=proxy --json").Expect(0, `"changed":true`)
	s.mco("firewall add drop --protocol udp --port 50-60 --hosts 10.77.0.0/30").Expect(0)
	s.mco("firewall list").Expect(0, `
    DIRECTION  VERDICT  PROTOCOL  PORTS  HOST          COMMENT
    in         allow    tcp       80     10.77.0.3/32  proxy
    in         drop     udp       50-60  10.77.0.0/30
    in         drop     tcp       80     anywhere
`)
	s.stopped("tcp", "10.77.0.2", "10.77.0.9:80")
	s.stopped("tcp", "fd77::1", "[fd77::9]:80")
	s.stopped("udp", "10.77.0.2", "10.77.0.9:53")
	s.passes("tcp", "10.77.0.3", "10.77.0.9:80")
	s.passes("tcp", "10.77.0.2", "10.77.0.9:443")

	// A reboot empties the kernel, and the next start fills it again.
	s.Nodes[node].Kill()
	s.onNode("nft flush ruleset")
	s.passes("tcp", "10.77.0.2", "10.77.0.9:80")
	s.startNode()
	s.stopped("tcp", "10.77.0.2", "10.77.0.9:80")
	s.mco("firewall remove drop --port 80").Expect(0, "Removed")
	s.mco("firewall remove drop --port 80").Expect(0, "Not there")
	s.passes("tcp", "10.77.0.2", "10.77.0.9:80")

	// With everything else dropped, the node keeps its broker and IPv6 finds neighbours.
	s.mco("firewall add allow --port 443 --hosts fd77::/64").Expect(0)
	s.mco("firewall add drop").Expect(0)
	s.shell("ip neighbour flush dev hub")
	s.onNode("ip neighbour flush dev eth0")
	s.passes("tcp", "fd77::1", "[fd77::9]:443")
	s.stopped("tcp", "10.77.0.2", "10.77.0.9:443")
	s.mco("nettest ping 10.77.0.2").Expect(0)

	s.onNode("nft flush ruleset")
	s.mco("firewall list").Expect(2, "not in force")
	s.mco("firewall add drop --hosts 10.77.0.1/8").Expect(2, "write 10.0.0.0/8 for the network")
	s.mco("firewall add reject").Expect(1, "allow, drop")
}

func TestIPTables(t *testing.T) {
	s := newSite(t)
	s.inside(func() error { return s.listen(80) })
	s.mco("iptables block 10.77.0.2").Expect(0, "10.77.0.2 was blocked")
	s.mco("iptables block 10.77.0.2").Expect(0, "was already blocked")
	s.passes("tcp", "fd77::1", "[fd77::9]:80")
	s.mco("iptables block fd77::1").Expect(0)
	s.stopped("tcp", "10.77.0.2", "10.77.0.9:80")
	s.stopped("tcp", "fd77::1", "[fd77::9]:80")
	s.passes("tcp", "10.77.0.3", "10.77.0.9:80")
	s.mco("iptables isblocked 10.77.0.2").Expect(0, ": true\n")
	s.mco("iptables isblocked 10.77.0.3").Expect(0, ": false\n")
	s.mco("iptables listblocked").Expect(0, "    10.77.0.2\n    fd77::1\n")
	s.mco("iptables unblock 10.77.0.2").Expect(0, "was unblocked")
	s.passes("tcp", "10.77.0.2", "10.77.0.9:80")
	s.mco("iptables block 0.0.0.0/0").Expect(1, "must be one address")
}

func TestAChangeThatCutsTheNodeOffIsUndone(t *testing.T) {
	s := newSite(t)
	s.mco("iptables block 127.0.0.1").Expect(2, "undone", "could not reach its broker")
	s.mco("firewall list").Expect(0, "No rules")

	// The daemon dies with the change on trial, and is not started again.
	_, port, _ := net.SplitHostPort(s.Address())
	s.StartMCO("firewall", "add", "--all", "drop", "--direction", "out", "--port", port)
	fleettest.Eventually(t, "the change is on trial", func() bool {
		return strings.Contains(s.onNode("nft list tables"), "trial")
	})
	s.Nodes[node].Kill()
	reachesBroker := func() (reached bool) {
		s.inside(func() error {
			reached = probe("tcp", "10.77.0.9", s.Address())
			return nil
		})
		return reached
	}
	if reachesBroker() {
		t.Fatal("the change on trial stopped nothing")
	}
	fleettest.Eventually(t, "the kernel ends the trial", reachesBroker)
	s.startNode()
	if left := s.onNode("nft list ruleset"); left != "" {
		t.Errorf("the next start left:\n%s", left)
	}
}

func TestNettest(t *testing.T) {
	s := newSite(t)
	if err := s.listen(5432); err != nil {
		t.Fatal(err)
	}
	for _, host := range []string{"10.77.0.2", "fd77::1"} {
		s.mco("nettest ping "+host).Expect(0, node, " ms\n", "average")
		s.mco("nettest connect "+host+" 5432").Expect(0, node)
	}
	s.mco("nettest connect 10.77.0.2 5433 --json").Expect(2, `"connect_status":"Connection Refused"`)
	s.mco("nettest connect 10.78.0.1 80").Expect(2, "unreachable")
	s.mco("nettest connect 10.77.0.2 http").Expect(1, "whole number")
	s.mco("find -S nettest('10.77.0.2:5432').connect=true").Expect(0, node)

	s.shell(`nft add table inet test; nft add chain inet test in '{ type filter hook input priority 0; }'; nft add rule inet test in ip daddr 10.77.0.2 drop`)
	defer s.shell("nft delete table inet test")
	s.mco("nettest connect 10.77.0.2 5432 --wait 0.3").Expect(2, "connection timeout")
	s.mco("nettest ping 10.77.0.2 --wait 0.3").Expect(2, "no answer from 10.77.0.2")
	s.mco("find -S nettest('10.77.0.2:5432').connect=false").Expect(0, node)

	s.mco("firewall add drop --direction out --protocol icmp --hosts 10.77.0.3,fd77::1").Expect(0)
	s.mco("nettest ping 10.77.0.3 --wait 0.3").Expect(2)
	s.mco("nettest ping fd77::1 --wait 0.3").Expect(2)
	s.mco("nettest connect 10.77.0.3 5432").Expect(0)
}
