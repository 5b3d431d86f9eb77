package roster

import (
	"testing"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// A broker that has just started hears of a connection to another broker before it has fetched the
// node's registration. A call that is planned meanwhile has no schema, and so hides its inputs.
func TestAConnectedNodeIsAwaitedUntilItCanBeDescribed(t *testing.T) {
	r := New(Options{Store: &store.Store{}})
	r.started = time.Now().Add(-reconnectGrace)
	n := r.connectedNode("a")
	r.attach(n, &session{Identity: "a", Instance: protocol.NewID(), via: &peer{}})
	expect := func(when string, describe, awaited bool, schemas int) {
		t.Helper()
		found, err := r.Select(t.Context(), &protocol.Query{Names: []string{"a"}, Agent: "echo", Describe: describe})
		if err != nil || found.Nodes[0].Awaited != awaited || len(found.Schemas) != schemas {
			t.Errorf("%s: %+v, %v", when, found, err)
		}
	}
	expect("without its registration", true, true, 0)

	text := []byte(`{"metadata":{"name":"echo"}}`)
	declared := protocol.Registration{Agents: map[string]protocol.Digest{"echo": protocol.Sum(text)}}
	reg := newRegistration("a", record{Registration: declared})
	r.register(n, reg, nil)
	expect("without the schema", true, true, 0)
	expect("without a schema that is not asked for", false, false, 0)

	r.register(n, reg, map[protocol.Digest][]byte{protocol.Sum(text): text})
	expect("with both", true, false, 1)
}
