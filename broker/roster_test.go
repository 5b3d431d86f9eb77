package broker

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func TestSelect(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	r.node("a.test", "role: web\nrack: 10")
	r.node("b.test", "role: web\nrack: 9", func(d *protocol.Registration) { d.Collectives = []string{"main", "eu"} })
	r.node("c.test", "role: db", func(d *protocol.Registration) {
		d.Agents, d.Inactive = nil, map[string]string{"echo": "no sound"}
	})
	c := r.caller("op")
	web := filter.Spec{Facts: []string{"role=web"}}
	for _, test := range []struct {
		query protocol.Query
		want  string
	}{
		{protocol.Query{}, "a.test b.test c.test"},
		{protocol.Query{Filter: web}, "a.test b.test"},
		{protocol.Query{Collective: "eu"}, "b.test"},
		{protocol.Query{Agent: "echo"}, "a.test b.test"},
		{protocol.Query{Agent: "echo", Names: []string{"z", "c.test", "z"}}, "c.test z:unknown"},
		{protocol.Query{Collective: "eu", Names: []string{"a.test", "b.test"}}, "a.test:unknown b.test"},
		{protocol.Query{Filter: web, Names: []string{"c.test", "z"}}, "z:unknown"},
		{protocol.Query{Filter: filter.Spec{Identities: []string{"/test/"}}, Names: []string{"a.test", "z"}}, "a.test"},
		{protocol.Query{Filter: filter.Spec{Select: []string{"role=db or service('x').status=up"}}}, "a.test:undecided b.test:undecided c.test"},
		{protocol.Query{GroupBy: "rack"}, "a.test/1 b.test/0 c.test/2"},
	} {
		if got := selected(t, c, test.query); got != test.want {
			t.Errorf("%+v: got %q, want %q", test.query, got, test.want)
		}
	}

	sel := ask(t, c, protocol.OpSelect, protocol.Query{Agent: "echo", Describe: true, Action: "two"})
	if len(sel.Schemas) != 1 || strings.Contains(string(sel.Schemas[0]), "one") ||
		!strings.Contains(string(sel.Schemas[0]), "two") ||
		sel.Lacking["no sound"] != 1 {
		t.Errorf("got schemas %s, lacking %v", sel.Schemas, sel.Lacking)
	}
	if sel := ask(t, c, protocol.OpSelect, protocol.Query{Agent: "eco"}); len(sel.Nodes) > 0 ||
		strings.Join(sel.Agents, ",") != "echo" {
		t.Errorf("for an unknown agent, got %+v", sel)
	}
	refused(t, c, protocol.OpSelect, protocol.Query{Filter: filter.Spec{Select: []string{"not servce('x').status=up"}}},
		`did you mean "service"`)
	refused(t, c, protocol.OpSelect, protocol.Query{Filter: filter.Spec{Select: []string{"service('x').statu=up"}}},
		`did you mean "status"`)
}

func TestNodesComeAndGo(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c := r.caller("op")
	all := func() string { return selected(t, c, protocol.Query{}) }
	a, b := r.node("a", "big: "+strings.Repeat("x", 2<<20)), r.node("b", "")
	closed := r.node("c", "", func(d *protocol.Registration) { d.Ephemeral = true })
	clone := r.node("b", "")
	eventually(t, "a b:1-clones c", all)
	sel := ask(t, c, protocol.OpSelect, protocol.Query{Names: []string{"b"}})
	if sel.Nodes[0].Instance != clone.Instance {
		t.Error("the instance is not the one that said hello last")
	}
	epoch := ask(t, c, protocol.OpPresence, protocol.PresenceQuery{}).Epoch
	clone.Close()
	closed.Close()
	a.Close()
	eventually(t, "a:down b", all)
	p := ask(t, c, protocol.OpPresence, protocol.PresenceQuery{Names: []string{"a", "b"}})
	if p.Epoch == epoch || len(p.Instances) != 1 || p.Instances["b"][0] != b.Instance || len(p.Awaited) > 0 {
		t.Errorf("got %+v", p)
	}

	b.Close()
	r.restart()
	c = r.caller("op")
	if got := strings.ReplaceAll(all(), "awaited", "down"); got != "a:down b:down" {
		t.Fatalf("after a restart, got %q", got)
	}
	back := r.connect("a", "big: "+strings.Repeat("x", 2<<20))
	back.hello.Registration, back.hello.Schemas = nil, nil
	if w := ask(t, back, protocol.OpHello, back.hello); w.NeedRegistration || r.Status().OnlineNodes != 1 {
		t.Errorf("a node that has not changed got %+v", w)
	}
	done := ask(t, c, protocol.OpForget, protocol.Forget{Names: []string{"a", "b", "z"}})
	if got, _ := json.Marshal(done); string(got) != `{"forgotten":["b"],"connected":["a"],"unknown":["z"]}` {
		t.Errorf("got %s", got)
	}
	r.restart()
	if r.roster.Has("b") || !r.roster.Has("a") {
		t.Error("forgetting did not last, or went too far")
	}
}

func TestUnreadableRecordDoesNotStopTheBroker(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	r.node("good", "").Close()
	if _, err := r.brokersConn.Request("store.nodes.key.bad", []byte("{"), time.Minute); err != nil {
		t.Fatal(err)
	}
	r.restart()
	if !r.roster.Has("good") || r.roster.Has("bad") {
		t.Error("want the good node alone")
	}
}

func TestForgetAfter(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t, "broker.forget_after = 1s")
	r.node("stays", "")
	r.node("goes", "").Close()
	c := r.caller("op")
	eventually(t, "stays", func() string { return selected(t, c, protocol.Query{}) })
}

func TestHelloAsksForWhatItLacks(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	n := r.connect("a", "role: web")
	h := n.hello
	h.Registration, h.Schemas = nil, nil
	if w := ask(t, n, protocol.OpHello, h); !w.NeedRegistration {
		t.Errorf("got %+v", w)
	}
	h.Registration = n.hello.Registration
	if w := ask(t, n, protocol.OpHello, h); len(w.NeedSchemas) != 1 || r.Status().OnlineNodes != 0 {
		t.Errorf("got %+v with %d online", w, r.Status().OnlineNodes)
	}
	other := r.connect("b", "")
	other.hello.Connection, other.hello.Instance = n.conn.ID(), n.Instance
	refused(t, other, protocol.OpHello, other.hello, "not this node's")
}

func TestBadRegistrationsExpelOnlyTheirNode(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	r.node("good", "")
	raw := func(text string) func(*protocol.Hello) {
		return func(h *protocol.Hello) { h.Registration, h.Digest = json.RawMessage(text), protocol.Sum([]byte(text)) }
	}
	for name, spoil := range map[string]func(*protocol.Hello){
		"digest": func(h *protocol.Hello) { h.Digest[0]++ },
		"shape":  raw(`{"facts":[1]}`),
		"deep":   raw(`{"facts":` + strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 101)),
		"name":   raw(`{"collectives":["a b"]}`),
		"huge":   raw(`{"version":"` + strings.Repeat("x", protocol.MaxHello) + `"}`),
		"schema": func(h *protocol.Hello) { h.Schemas = []json.RawMessage{[]byte(`{"actions":1}`)} },
	} {
		n := r.connect(name, "")
		spoil(&n.hello)
		if _, err := bus.Ask(t.Context(), n.conn, protocol.OpHello, n.hello); err == nil {
			t.Errorf("%s: accepted", name)
			continue
		}
		<-n.conn.Context().Done()
		if _, err := r.tryDial(protocol.Claim{Peer: n.conn.Peer(), Instance: n.Instance}); err == nil {
			t.Errorf("%s: let in again at once", name)
		}
	}
	if got := selected(t, r.caller("op"), protocol.Query{}); got != "good" {
		t.Errorf("got %q", got)
	}
}

func TestStartRefuses(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	_, port, _ := strings.Cut(r.Address(), ":")
	for _, test := range []struct{ dir, setting, want string }{
		{r.dir, "", "another broker is running"},
		{t.TempDir(), "broker.port = " + port, "address already in use"},
		{t.TempDir(), "broker.max_connections = 2", "leaves no room for the broker's own"},
		{t.TempDir(), "broker.host = 0.0.0.0", "needs TLS"},
		{t.TempDir(), "broker.cluster.members = localhost, 127.0.0.1", "list three or five"},
		{t.TempDir(), "broker.cluster.members = localhost, 127.0.0.1, 127.0.0.2", "a cluster needs broker.tls.cert"},
	} {
		h, err := StartWith(t.Context(), testConfig(t, test.dir, test.setting), zerolog.Nop(), nil)
		if err == nil {
			t.Errorf("%q: started, then closed with %v", test.setting, h.Close())
		} else if !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want %q", test.setting, err, test.want)
		}
	}
}
