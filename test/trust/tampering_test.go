package trust_test

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

var schemes = []string{"x509", "psk", "sshkey", "ssl"}

func provider(cfg *config.Config) security.Provider {
	return pkitest.Must(trust.Provider(cfg, trust.Options{}))
}

// An injector publishes envelopes straight to one node, as a dishonest broker could,
// and reads the entries that they add to the node's audit log.
type injector struct {
	t      *testing.T
	conn   *bus.Conn
	target protocol.Target
	audit  string
	read   int
}

func (l *lab) injector(identity string) *injector {
	return newInjector(l.t, l.userConfig("alice"), l.nodeConfig(identity))
}

func newInjector(t *testing.T, alice, node *config.Config) *injector {
	link, identity := dial(t, alice, claim(protocol.KindCaller, "alice")), config.Identity.Get(node)
	c := &injector{t: t, conn: pkitest.Must(link.Current()), audit: config.AuditLogFile.Get(node)}
	presence := pkitest.Must(
		bus.Ask(t.Context(), link, protocol.OpPresence, protocol.PresenceQuery{Names: []string{identity}}),
	)
	c.target = protocol.Target{Identity: identity, Instance: presence.Instances[identity][0]}
	c.read = len(c.entries())
	return c
}

type auditEntry struct{ Event, Outcome, Reason string }

func (c *injector) entries() (entries []auditEntry) {
	text, _ := os.ReadFile(c.audit) // It may not exist yet.
	for line := range bytes.Lines(text) {
		var e auditEntry
		if json.Unmarshal(line, &e) == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// deliver returns the events that req adds to the audit log, and the last reason.
func (c *injector) deliver(req protocol.Request) (events, reason string) {
	c.t.Helper()
	if err := c.conn.Publish(protocol.RequestSubject(c.target), req.Encode()); err != nil {
		c.t.Fatal(err)
	}
	var added []auditEntry
	fleettest.Eventually(c.t, "the request is audited", func() bool {
		added = c.entries()[c.read:]
		return len(added) > 0 && added[len(added)-1].Event != "request"
	})
	c.read += len(added)
	for _, e := range added {
		events, reason = strings.TrimSpace(events+" "+e.Event), e.Reason
	}
	return events, reason
}

func (c *injector) expectRun(req protocol.Request) {
	c.t.Helper()
	if events, reason := c.deliver(req); events != "request result" {
		c.t.Fatalf("a good request was audited as %q: %s", events, reason)
	}
}

func (c *injector) expectRefusal(what string, req protocol.Request, want string) {
	c.t.Helper()
	if events, reason := c.deliver(req); events != "refusal" || !strings.Contains(reason, want) {
		c.t.Errorf("%s was audited as %q (%s), want a refusal with %q", what, events, reason, want)
	}
}

// request returns a new call to one target, valid for a minute from issued. With
// delegated, the caller signs a grant and a key of the command's signs the rest.
func request(
	t *testing.T, caller security.Provider, to protocol.Target, issued time.Time, delegated bool,
) protocol.Request {
	req := pkitest.Must(protocol.Pack(protocol.Call{
		ID:         protocol.NewID(),
		Mode:       protocol.ModeRun,
		Scheme:     caller.Scheme(),
		Caller:     caller.Name(),
		Collective: "mcollective",
		Inbox:      "alice",
		Agent:      "rpcutil",
		Action:     "get_fact",
		Inputs:     inputs("kernel"),
	}, nil))
	tree := protocol.NewTree([]protocol.Target{to, {Identity: "db01.lab", Instance: protocol.NewID()}})
	d := protocol.Dispatch{
		Targets: tree.Root(),
		Issued:  protocol.At(issued),
		Expires: protocol.At(issued.Add(time.Minute)),
	}
	req.Proof = tree.Proof(0)
	if !delegated {
		return pkitest.Must(req.Sign(t.Context(), caller, d))
	}
	grant := protocol.Grant{Issued: d.Issued, Expires: d.Expires, Calls: []protocol.Digest{protocol.Sum(req.Call)}}
	return pkitest.Must(pkitest.Must(protocol.Delegation(t.Context(), caller, grant)).Sign(req, d))
}

func inputs(fact string) (in agents.Inputs) {
	if err := json.Unmarshal([]byte(`{"fact":"`+fact+`"}`), &in); err != nil {
		panic(err)
	}
	return in
}

// changes returns, by field, payload with that one field of a T changed. Every
// field needs a new value, so that none added later goes untested.
func changes[T any](t *testing.T, payload []byte, other T) map[string][]byte {
	changed := map[string][]byte{}
	for field := range reflect.TypeFor[T]().Fields() {
		var v T
		if err := json.Unmarshal(payload, &v); err != nil {
			t.Fatal(err)
		}
		value := reflect.ValueOf(other).FieldByIndex(field.Index)
		if value.IsZero() {
			t.Fatalf("the test has no other value for %T.%s", v, field.Name)
		}
		reflect.ValueOf(&v).Elem().FieldByIndex(field.Index).Set(value)
		changed[field.Name] = pkitest.Must(json.Marshal(v))
	}
	return changed
}

func TestATamperedRequestRunsNothingAndIsAudited(t *testing.T) {
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, scheme)
			l.startBroker()
			l.startNode("web01.lab")
			c, alice, now, digest := l.injector(
				"web01.lab",
			), provider(
				l.userConfig("alice"),
			), time.Now(), protocol.Sum(
				nil,
			)
			const unverified = "could not be verified"

			for _, delegated := range []bool{false, true} {
				good := request(t, alice, c.target, time.Now(), delegated)
				for field, call := range changes(t, good.Call, protocol.Call{
					ID: protocol.NewID(), Mode: protocol.ModeCheck, Scheme: "other", Caller: l.Callers["bob"], Sender: "desk", Collective: "other", Inbox: "bob",
					Agent: "shell", Action: "inventory", Filter: filter.Spec{Identities: []string{"web01.lab"}}, Inputs: inputs("os"),
					Private: digest, PrivateNames: []string{"fact"}, Secrets: map[string]string{"fact": "sdb://a/b"}, Attachment: &protocol.Attachment{Size: 1},
					Stream: true, Binary: true, Detached: true, Describe: true, GroupBy: "os", Reason: "INC-1",
					Locks:    []protocol.LockRef{{Name: "deploy", Fence: protocol.NewID()}},
					Proposal: &protocol.ProposalRef{Index: 1},
					Kill:     &protocol.Kill{ID: protocol.NewID(), Caller: l.Callers["alice"], Agent: "shell", Action: "run"},
				}) {
					bad := good
					bad.Call = call
					c.expectRefusal("a changed "+field, bad, unverified)
					bad.Dispatch.Payload = bytes.Replace(good.Dispatch.Payload,
						[]byte(protocol.Sum(good.Call).String()), []byte(protocol.Sum(call).String()), 1)
					c.expectRefusal("a changed "+field+" with its digest", bad, unverified)
				}
				for field, dispatch := range changes(t, good.Dispatch.Payload, protocol.Dispatch{
					Call: digest, Targets: protocol.NewTree([]protocol.Target{c.target}).Root(), Broadcast: true, Queued: true, Fleet: digest,
					Immediate: true, Issued: protocol.At(now) - 1, Expires: protocol.At(now.Add(50 * time.Second)),
				}) {
					bad := good
					bad.Dispatch.Payload = dispatch
					c.expectRefusal("a changed "+field, bad, unverified)
				}
				if delegated {
					for field, grant := range changes(t, good.Grant.Payload, protocol.Grant{
						Caller: l.Callers["bob"], Key: digest[:], Issued: 1, Expires: protocol.At(now.Add(time.Hour)),
						Calls: []protocol.Digest{digest, protocol.Sum(good.Call)}, Actions: []string{"shell run"},
					}) {
						bad := good
						bad.Grant.Payload = grant
						c.expectRefusal("a grant with a changed "+field, bad, unverified)
					}
				}
				added := request(t, alice, c.target, time.Now(), delegated)
				added.Private = []byte(`{"salt":"","inputs":{"fact":"os"}}`)
				c.expectRefusal("added sensitive inputs", added, "not the ones that were signed")

				fresh := request(t, alice, c.target, time.Now(), delegated)
				c.expectRun(fresh)
				c.expectRefusal("a replay", fresh, "replay")
				c.expectRefusal("an expired request",
					request(t, alice, c.target, now.Add(-2*time.Minute), delegated), "expired")
				for _, other := range []protocol.Target{{Identity: "db01.lab", Instance: c.target.Instance}, {Identity: "web01.lab", Instance: protocol.NewID()}} {
					c.expectRefusal("a readdressed request", request(t, alice, other, time.Now(), delegated),
						"addressed to another node")
				}
			}
			c.expectRefusal("another fleet's caller",
				request(t, provider(newLab(t, scheme).userConfig("alice")), c.target, time.Now(), false),
				unverified)
		})
	}
}

// The test stands in for the node, with its real login to the broker, so that
// only the signature tells the replies apart.
func TestAForgedReplyIsNotCounted(t *testing.T) {
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, scheme)
			l.startBroker()
			who, cfg := claim(protocol.KindNode, "web01.lab"), l.nodeConfig("web01.lab")
			self := protocol.Target{Identity: who.Name, Instance: who.Instance}
			link, requests := dial(t, cfg, who), make(chan []byte, 10)
			link.Subscribe(protocol.RequestSubject(self), 1<<20, func(_ string, data []byte) { requests <- data })
			nc := pkitest.Must(link.Current())
			registration := pkitest.Must(json.Marshal(protocol.Registration{Version: "1", Collectives: who.Collectives}))
			pkitest.Must(bus.Ask(t.Context(), nc, protocol.OpHello, protocol.Hello{
				Instance:     who.Instance,
				Connection:   nc.ID(),
				Digest:       protocol.Sum(registration),
				Registration: registration,
			}))
			l.awaitNode("web01.lab")

			genuine := provider(cfg)
			seal := func(by security.Provider) func(protocol.Frame) []byte {
				return func(f protocol.Frame) []byte { return pkitest.Must(f.Seal(t.Context(), by)) }
			}
			for _, c := range []struct {
				name string
				seal func(protocol.Frame) []byte
				want string
			}{
				{"another fleet's key", seal(provider(newLab(t, scheme).nodeConfig("web01.lab"))), "silent"},
				{"another node's signature", seal(provider(l.nodeConfig("db01.lab"))), "silent"},
				{"a caller's signature", seal(provider(l.userConfig("bob"))), "silent"},
				{"changed data", func(f protocol.Frame) []byte {
					return bytes.Replace(seal(genuine)(f), []byte("12345"), []byte("54321"), 1)
				}, "silent"},
				{"the answer to another call", func(f protocol.Frame) []byte { f.Answers[0]++; return seal(genuine)(f) }, "silent"},
				{"the genuine reply", seal(genuine), "ok"},
			} {
				timeout := map[string]string{"silent": "1", "ok": "60"}[c.want]
				done := make(chan fleettest.Result, 1)
				go func() { done <- l.mco("alice", "ping", "--json", "--timeout", timeout) }()
				var req protocol.Request
				select {
				case data := <-requests:
					req = pkitest.Must(protocol.DecodeRequest(data))
				case r := <-done:
					t.Fatalf("nothing was sent: %s", r.Stderr)
				}
				call := pkitest.Must(protocol.DecodeCall(req.Call))
				frame := protocol.Frame{
					Answers: protocol.Sum(req.Call),
					From:    self,
					Kind:    protocol.FrameFinal,
					Result:  []byte(`{"outcome":"ok"}`),
					Data:    []byte(`{"pong":12345}`),
				}
				if err := nc.Publish(protocol.ReplySubject(call.Inbox, call.ID, who.Name), c.seal(frame)); err != nil {
					t.Fatal(err)
				}
				var entries []struct{ Outcome string }
				r := <-done
				if json.Unmarshal([]byte(r.Stdout), &entries) != nil || len(entries) != 1 ||
					entries[0].Outcome != c.want ||
					(r.Code == 0) != (c.want == "ok") {
					t.Errorf("%s: exit %d, want one %s node\n%s%s", c.name, r.Code, c.want, r.Stdout, r.Stderr)
				}
			}
		})
	}
}
