package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func nodeClaim(identity string) protocol.Claim {
	return protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindNode, Name: identity}, Instance: protocol.NewID()}
}

func TestOneIdentityHasFewConnections(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	for i := range maxConnectionsPerNode + 1 {
		if _, err := r.tryDial(nodeClaim("a")); (err == nil) != (i < maxConnectionsPerNode) {
			t.Fatalf("connection %d: %v", i+1, err)
		}
	}
	r.node("b", "")
}

func TestNodesLeaveConnectionsForCallers(t *testing.T) {
	t.Parallel()
	const limit = 60
	r := newTestBroker(t, fmt.Sprint("broker.max_connections = ", limit))
	admitted := 0
	for ; admitted < limit; admitted++ {
		if _, err := r.tryDial(nodeClaim(fmt.Sprint("n", admitted))); err != nil {
			break
		}
	}
	if want := limit - len(r.server.conns) - keptForCallers; admitted != want {
		t.Errorf("%d nodes were admitted, want %d", admitted, want)
	}
	eventually(t, fmt.Sprint(limit-keptForCallers), func() string { return fmt.Sprint(r.server.NumClients()) })
	for range keptForCallers {
		r.caller("op")
	}
}

func TestMaxConnectionsOfZeroIsNoLimit(t *testing.T) {
	t.Parallel()
	if _, err := newTestBroker(t, "broker.max_connections = 0").tryDial(nodeClaim("a")); err != nil {
		t.Error(err)
	}
}

func TestSchemaSizeIsLimitedAcrossHellos(t *testing.T) {
	t.Parallel()
	n := newTestBroker(t).connect("a", "")
	reg := protocol.Registration{Agents: map[string]protocol.Digest{}}
	for i := range 7 {
		schema := fmt.Appendf(nil, `{"metadata":{"name":"a%d","description":%q}}`, i, strings.Repeat("x", 1_000_000))
		reg.Agents[fmt.Sprint("a", i)] = protocol.Sum(schema)
		n.hello.Registration, _ = json.Marshal(reg)
		n.hello.Digest, n.hello.Schemas = protocol.Sum(n.hello.Registration), []json.RawMessage{schema}
		if _, err := bus.Ask(t.Context(), n.conn, protocol.OpHello, n.hello); (err == nil) != (i < 6) {
			t.Fatalf("with %d MB of schemas: %v", i+1, err)
		}
	}
}

func TestANodeIsConfinedToItsOwnSubjects(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	claim := nodeClaim("a")
	refused := make(chan error, 8)
	nc, err := nats.Connect(r.Address(), nats.Name(claim.String()),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refused <- err }))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()

	own, other := protocol.Target{
		Identity: "a",
		Instance: claim.Instance,
	}, protocol.Target{
		Identity: "b",
		Instance: claim.Instance,
	}
	_, errOwn := nc.SubscribeSync(protocol.RequestSubject(own))
	_, errOther := nc.SubscribeSync(protocol.RequestSubject(other))
	ask := protocol.AskSubject(r.server.ID(), claim.Peer, "health")
	err = errors.Join(errOwn, errOther, nc.Publish(ask, nil), nc.Publish(protocol.RequestSubject(other), nil))
	if err != nil {
		t.Fatal(err)
	}
	for _, act := range []string{"Subscription", "Publish"} {
		err := <-refused
		if !strings.Contains(err.Error(), fmt.Sprintf("%s to %q", act, protocol.RequestSubject(other))) {
			t.Errorf("got %v, want a refused %s", err, act)
		}
	}

	elsewhere := protocol.AskSubject("ANOTHERBROKER", claim.Peer, "health")
	if err := errors.Join(nc.Publish(elsewhere, nil), nc.Publish(protocol.Notices, nil)); err != nil {
		t.Fatal(err)
	}
	if err := <-refused; !strings.Contains(err.Error(), elsewhere) {
		t.Errorf("got %v, want the refusal of a question to another broker", err)
	}
}
