package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/facts"
	"example.org/muster/internal/config"
	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A testBroker is a broker for which a test plays the nodes and callers.
type testBroker struct {
	t        *testing.T
	dir      string
	settings []string
	// credentials is nil for a broker without logins.
	credentials *labtrust.Fleet
	*Broker
}

func testConfig(t *testing.T, dir string, settings ...string) *config.Config {
	t.Helper()
	return loadConfig(t, config.Broker, dir,
		append([]string{"identity = broker.test", "statedir = state", "broker.port = 0"}, settings...))
}

func loadConfig(t *testing.T, role config.Role, dir string, lines []string) *config.Config {
	t.Helper()
	file := filepath.Join(dir, "main.cfg")
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(config.Options{Role: role, File: file, Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func newTestBroker(t *testing.T, settings ...string) *testBroker {
	t.Helper()
	r := &testBroker{t: t, dir: t.TempDir(), settings: settings}
	r.start()
	return r
}

func (r *testBroker) start() {
	r.t.Helper()
	log := zerolog.New(zerolog.NewTestWriter(r.t)).Level(zerolog.InfoLevel)
	h, err := StartWith(r.t.Context(), testConfig(r.t, r.dir, r.settings...), log, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	r.Broker = h
	r.t.Cleanup(func() { _ = h.Close() })
}

func (r *testBroker) restart() {
	r.t.Helper()
	if err := r.Close(); err != nil {
		r.t.Fatal(err)
	}
	r.start()
}

func (r *testBroker) endpoint(p protocol.Peer) bus.Endpoint {
	r.t.Helper()
	if r.credentials == nil {
		return bus.Endpoint{Address: r.Address()}
	}
	role, settings := config.Client, r.credentials.Users[p.Name]
	if p.Kind == protocol.KindNode {
		role, settings = config.Node, r.credentials.Nodes[p.Name]
	}
	host, port, _ := strings.Cut(r.Address(), ":")
	lines := append(settings.Lines(), "identity = "+p.Name, "plugin.nats.pool.1.host = "+host,
		"plugin.nats.pool.1.port = "+port)
	endpoints, err := trust.Endpoints(loadConfig(r.t, role, r.t.TempDir(), lines))
	if err != nil {
		r.t.Fatal(err)
	}
	return endpoints[0]
}

func (r *testBroker) tryDial(claim protocol.Claim) (*bus.Link, error) {
	link, err := bus.Dial(r.t.Context(),
		bus.Options{Endpoints: []bus.Endpoint{r.endpoint(claim.Peer)}, Claim: claim, Timeout: time.Minute})
	if err == nil {
		r.t.Cleanup(link.Close)
	}
	return link, err
}

func (r *testBroker) caller(name string) *bus.Link {
	r.t.Helper()
	link, err := r.tryDial(protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: name}})
	if err != nil {
		r.t.Fatal(err)
	}
	return link
}

type testNode struct {
	*bus.Link
	conn *bus.Conn
	protocol.Target
	hello protocol.Hello
}

const testSchema = `{"metadata":{"name":"echo"},"actions":[{"action":"one"},{"action":"two"}]}`

// connect connects a node that has yet to say hello.
func (r *testBroker) connect(identity, yaml string, edits ...func(*protocol.Registration)) *testNode {
	r.t.Helper()
	set, err := facts.Parse([]byte(yaml))
	if err != nil {
		r.t.Fatal(err)
	}
	reg := protocol.Registration{
		Version: "1.0", Collectives: []string{"main"}, Facts: set,
		Agents:    map[string]protocol.Digest{"echo": protocol.Sum([]byte(testSchema))},
		Functions: map[string][]string{"service": {"status"}},
	}
	for _, edit := range edits {
		edit(&reg)
	}
	n := &testNode{Target: protocol.Target{Identity: identity, Instance: protocol.NewID()}}
	claim := protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindNode, Name: identity}, Instance: n.Instance}
	n.Link, err = r.tryDial(claim)
	if err != nil {
		r.t.Fatal(err)
	}
	n.conn, _ = n.Current()
	text, _ := json.Marshal(reg)
	n.hello = protocol.Hello{
		Instance: n.Instance, Connection: n.conn.ID(), Digest: protocol.Sum(text),
		Registration: text, Schemas: []json.RawMessage{json.RawMessage(testSchema)},
	}
	return n
}

func (r *testBroker) node(identity, yaml string, edits ...func(*protocol.Registration)) *testNode {
	r.t.Helper()
	n := r.connect(identity, yaml, edits...)
	if w := ask(r.t, n, protocol.OpHello, n.hello); w.NeedRegistration {
		r.t.Fatalf("a whole hello got %+v", w)
	}
	return n
}

func ask[Q, A any](t *testing.T, via bus.Asker, op protocol.Op[Q, A], q Q) A {
	t.Helper()
	a, err := bus.Ask(t.Context(), via, op, q)
	if err != nil {
		t.Fatalf("%s: %v", op, err)
	}
	return a
}

func refused[Q, A any](t *testing.T, via bus.Asker, op protocol.Op[Q, A], q Q, want string) {
	t.Helper()
	_, err := bus.Ask(t.Context(), via, op, q)
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	if !ok || !strings.Contains(string(refusal.Code)+" "+refusal.Message, want) {
		t.Fatalf("%s: got %v, want a refusal with %q", op, err, want)
	}
}

// eventually waits until get returns want.
func eventually(t *testing.T, want string, get func() string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if got := get(); got == want {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

// selected renders a selection as "a b:down c:unknown".
func selected(t *testing.T, via bus.Asker, q protocol.Query) string {
	t.Helper()
	var words []string
	for _, e := range ask(t, via, protocol.OpSelect, q).Nodes {
		switch {
		case e.Unknown:
			e.Identity += ":unknown"
		case e.Awaited:
			e.Identity += ":awaited"
		case e.Instance == "":
			e.Identity += ":down"
		case e.Undecided:
			e.Identity += ":undecided"
		case e.Clones > 0:
			e.Identity += fmt.Sprintf(":%d-clones", e.Clones)
		}
		if q.GroupBy != "" {
			e.Identity += fmt.Sprintf("/%d", e.Group)
		}
		words = append(words, e.Identity)
	}
	return strings.Join(words, " ")
}
