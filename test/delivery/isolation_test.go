//go:build unix

package delivery_test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// A rawNode is a connection with a node's credentials, on which a test writes NATS commands.
type rawNode struct {
	net.Conn
	t      *testing.T
	peer   protocol.Peer
	server string
}

func connectAs(t *testing.T, f *fleettest.Fleet, identity, address string) *rawNode {
	cfg, err := config.Load(config.Options{Role: config.Node, File: f.NodeFile(identity, "server.cfg")})
	fleettest.Check(t, err)
	endpoints, err := trust.Endpoints(cfg)
	fleettest.Check(t, err)
	socket, err := net.Dial("tcp", address)
	fleettest.Check(t, err)
	t.Cleanup(func() { socket.Close() })
	greeting, err := bufio.NewReader(socket).ReadString('\n')
	fleettest.Check(t, err)
	var info struct {
		ID string `json:"server_id"`
	}
	fleettest.Check(t, json.Unmarshal([]byte(strings.TrimPrefix(greeting, "INFO ")), &info))
	peer := protocol.Peer{Kind: protocol.KindNode, Name: identity}
	n := &rawNode{tls.Client(socket, endpoints[0].TLS), t, peer, info.ID}
	n.send(`CONNECT {"verbose":false,"name":%q}`, protocol.Claim{Peer: peer, Instance: protocol.NewID()})
	return n
}

func (n *rawNode) send(format string, args ...any) {
	n.t.Helper()
	_, err := fmt.Fprintf(n, format+"\r\n", args...)
	fleettest.Check(n.t, err)
}

func TestACarriageReturnFromANodeLeavesTheCallerConnected(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	mark, link := f.Mark(), f.LinkedUser("remote")
	call := f.StartMCO(mark.Hold("-I", node1, "--json", "--config", f.UserConfig("remote"))...)
	mark.Await(node1)

	n := connectAs(t, f, node2, f.Address())
	n.send("PUB %s a\rb 0\r\n", protocol.ReplySubject(f.User, f.NewestJob(), node2))
	f.Broker.AwaitOutput("disconnected for misbehaving")
	mark.Release()
	call.Wait().Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
	if n := link.Connections(); n != 1 {
		t.Errorf("the caller had to connect %d times", n)
	}
}

// holdCallAcrossARoute starts a call to a node of the second broker, through the first.
func holdCallAcrossARoute(f *fleettest.Fleet, cluster *fleettest.Cluster) (finish func()) {
	f.Append(f.NodeFile(node1, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[1])
	f.StartNode(node1)
	f.AwaitOnline(node1)
	mark := f.Mark()
	call := f.StartMCO(mark.Hold("-I", node1, "--json")...)
	mark.Await(node1)
	return func() {
		mark.Release()
		call.Wait().Expect(0).ExpectOutcomes(outcomes{node1: client.OK})
		mark.Expect(node1)
	}
}

func TestACarriageReturnFromANodeBreaksNoRoute(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	cluster, brokers := startCluster(f)
	finish := holdCallAcrossARoute(f, cluster)

	n := connectAs(t, f, node2, "127.0.0.1:"+cluster.Ports[1])
	// nats-server drops the carriage return from a line that spans two reads, so one such
	// line might do no harm even if it passed.
	malformed := fmt.Sprintf("PUB %s aa\rb 0\r\n\r\n", protocol.ReplySubject(f.User, protocol.NewID(), node2))
	n.send("%sPING", strings.Repeat(malformed, 10))
	brokers[1].AwaitOutput("disconnected for misbehaving")
	finish()
	for i, broker := range brokers {
		if log := broker.Stdout() + broker.Stderr(); strings.Contains(log, "processRouted") {
			t.Errorf("a route of broker %d broke:\n%s", i, log)
		}
	}
}

func TestANodeThatDoesNotReadCannotFillTheBrokersMemory(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2")
	n := connectAs(t, f, node2, f.Address())
	// Each answer is copied for every subscription, which makes about 60 MB in all.
	inbox := protocol.Inbox(n.peer) + strings.Repeat("x", 500)
	for id := range 1000 {
		n.send("SUB %s %d", inbox, id)
	}
	ask := fmt.Sprintf("PUB %s %s 3\r\n.{}\r\n", protocol.AskSubject(n.server, n.peer, "health"), inbox)
	n.send("%sPING", strings.Repeat(ask, 100))

	f.Broker.AwaitOutput("Slow Consumer")
	if log := f.Broker.Stdout() + f.Broker.Stderr(); !strings.Contains(log, fmt.Sprint("MaxPending of ", 16<<20)) {
		t.Errorf("the broker held more than 16 MiB until a write timed out:\n%s", log)
	}
	fleettest.Eventually(t, "the socket is closed", func() bool {
		_, err := fmt.Fprint(n, "PING\r\n")
		return err != nil
	})
	f.MCO("ping").Expect(0)
}
