//go:build integration

// Package netns tests the firewall, iptables and nettest agents against the real kernel,
// in network namespaces of their own.
package netns

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.org/muster/internal/testkit/agenttest"
	"example.org/muster/internal/testkit/fleettest"
)

func TestMain(m *testing.M) { os.Exit(agenttest.RunInNetworkNamespace(m)) }

const node = "node1.lab"

// A site is a broker in this process's network namespace, at 10.77.0.1 to .3 and
// fd77::1, and a node in another, at 10.77.0.9 and fd77::9, joined by a veth pair.
type site struct {
	*fleettest.Fleet
	t *testing.T
	// holder keeps the node's namespace alive across restarts of the node.
	holder string
}

func newSite(t *testing.T) *site {
	holder := exec.Command("sleep", "3600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	s := &site{t: t, holder: strconv.Itoa(fleettest.Start(t, holder).PID())}
	// The lab's broker has a certificate for 127.0.0.1. The node's namespace has
	// no loopback, and routes that address over the veth pair.
	s.shell(`ip link add hub type veth peer name eth0 netns ` + s.holder + `
		for n in 1 2 3; do ip address add 10.77.0.$n/24 dev hub; done
		ip address add fd77::1/64 dev hub nodad
		echo 1 >/proc/sys/net/ipv4/conf/hub/route_localnet
		ip link set hub up`)
	t.Cleanup(func() { s.shell("ip link delete hub") })
	s.onNode(`ip address add 10.77.0.9/24 dev eth0
		ip address add fd77::9/64 dev eth0 nodad
		echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet
		ip link set eth0 up
		ip route add 127.0.0.1/32 via 10.77.0.1`)
	s.Fleet = fleettest.New(t, "--nodes", "1", "--agents", "firewall,iptables,nettest")
	s.StartBroker()
	s.startNode()
	return s
}

func (s *site) shell(script string, prefix ...string) string {
	s.t.Helper()
	words := append(prefix, "sh", "-ec", script)
	return fleettest.Start(s.t, exec.Command(words[0], words[1:]...)).Wait().Expect(0).Stdout
}

func (s *site) onNode(script string) string {
	s.t.Helper()
	return s.shell(script, "nsenter", "--net", "--target", s.holder)
}

func (s *site) startNode() {
	s.t.Helper()
	mcod := s.Command("mcod", "--config", s.NodeFile(node, "server.cfg"))
	cmd := exec.Command("nsenter", append([]string{"--net", "--target", s.holder}, mcod.Args...)...)
	cmd.Env = mcod.Env
	s.Nodes[node] = fleettest.Start(s.t, cmd)
	fleettest.Eventually(s.t, "the node answers", func() bool { return s.MCO("ping").Code == 0 })
}

func (s *site) mco(line string) fleettest.Result {
	s.t.Helper()
	return s.MCO(append(strings.Fields(line), "--all")...)
}

// inside runs open in the node's namespace. The sockets that it opens stay there.
func (s *site) inside(open func() error) {
	s.t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with the goroutine.
		ns, err := os.Open("/proc/" + s.holder + "/ns/net")
		if err == nil {
			defer ns.Close()
			err = unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = open()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		s.t.Fatal(err)
	}
}

// listen accepts TCP connections on a port, in the caller's namespace.
func (s *site) listen(port int) error {
	for _, network := range []string{"tcp4", "tcp6"} {
		listener, err := net.Listen(network, fmt.Sprintf(":%d", port))
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { listener.Close() })
	}
	return nil
}

// echoUDP answers the datagrams that come to an address.
func (s *site) echoUDP(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	s.t.Cleanup(func() { conn.Close() })
	go func() {
		for buffer := make([]byte, 64); ; {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(buffer[:n], from) // The sender notices a lost answer.
		}
	}()
	return nil
}

func probe(network, from, to string) bool {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: 500 * time.Millisecond}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.Dial(network, to)
	if err != nil {
		return false
	}
	defer conn.Close()
	if network == "udp" {
		_, _ = conn.Write([]byte("hello")) // A failure shows in the read.
		_ = conn.SetReadDeadline(time.Now().Add(dialer.Timeout))
		_, err = conn.Read(make([]byte, 64))
	}
	return err == nil
}

func (s *site) passes(network, from, to string) {
	s.t.Helper()
	fleettest.Eventually(s.t, fmt.Sprintf("%s passes from %s to %s", network, from, to), func() bool {
		return probe(network, from, to)
	})
}

func (s *site) stopped(network, from, to string) {
	s.t.Helper()
	if probe(network, from, to) {
		s.t.Fatalf("%s passes from %s to %s, with these rules:\n%s", network, from, to, s.onNode("nft list ruleset"))
	}
}
