package roster

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/store"
	"example.org/muster/filter"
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
	found, err := r.Select(t.Context(), &protocol.Query{Collective: "eu"})
	if err != nil || len(found.Nodes) != 1 || !found.Nodes[0].Undecided {
		t.Errorf("in a collective: %+v, %v", found, err)
	}
	n.unreadable = true
	expect("with one that cannot be read", true, false, 0)

	text := []byte(`{"metadata":{"name":"echo"}}`)
	declared := protocol.Registration{Agents: map[string]protocol.Digest{"echo": protocol.Sum(text)}}
	reg := newRegistration("a", record{Registration: declared})
	r.register(n, reg, nil)
	expect("without the schema", true, true, 0)
	expect("without a schema that is not asked for", false, false, 0)

	r.register(n, reg, map[protocol.Digest][]byte{protocol.Sum(text): text})
	expect("with both", true, false, 1)
}

// The store has no ephemeral or new node, so another broker knows only its name at first.
func TestAFilterWaitsForAConnectedNodesRegistration(t *testing.T) {
	web := protocol.Query{Filter: filter.Spec{Classes: []string{"web"}}}
	db := protocol.Query{Filter: filter.Spec{Classes: []string{"db"}}}
	listed := []string{"a"}
	fetch := func(r *Roster, n *node) {
		declared := protocol.Registration{Classes: web.Filter.Classes}
		r.register(n, newRegistration(n.identity, record{Registration: declared}), nil)
	}
	arrive := func(r *Roster, identity string) *node {
		n := r.connectedNode(identity)
		r.attach(n, &session{Identity: identity, Instance: protocol.NewID(), via: &peer{}})
		return n
	}
	nothing := func(*Roster, *node) {}
	unreadable := func(_ *Roster, n *node) { n.unreadable = true }
	for name, c := range map[string]struct {
		query     protocol.Query
		meanwhile func(*Roster, *node)
		want      string
	}{
		"it matches":        {web, fetch, "a"},
		"it does not match": {db, fetch, ""},
		"it leaves": {web, func(r *Roster, n *node) {
			r.detach(n, func(session) bool { return true })
			r.removeIfUnlisted(n)
		}, ""},
		"its broker is lost": {web, func(r *Roster, n *node) {
			r.detach(n, func(session) bool { return true })
			n.grace = &gracePeriod{until: time.Now().Add(reconnectGrace)}
		}, "a:awaited:undecided"},
		"another arrives":       {web, func(r *Roster, n *node) { fetch(r, n); arrive(r, "b") }, "a"},
		"it is unreadable":      {web, unreadable, ""},
		"the fetch takes long":  {db, nothing, "a:awaited:undecided"},
		"only its name matters": {protocol.Query{Filter: filter.Spec{Identities: listed}}, nothing, "a:awaited"},

		"its collective matters":      {protocol.Query{Collective: "eu"}, nothing, "a:awaited:undecided"},
		"it is listed":                {protocol.Query{Collective: "eu", Names: listed}, nothing, "a:awaited"},
		"it is listed and unreadable": {protocol.Query{Filter: web.Filter, Names: listed}, unreadable, "a:undecided"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := New(Options{Store: &store.Store{}})
				close(r.loaded)
				n := arrive(r, "a")
				time.AfterFunc(maxFetchWait/2, func() {
					r.mu.Lock()
					defer r.mu.Unlock()
					c.meanwhile(r, n)
				})
				found, err := r.Select(t.Context(), &c.query)
				got := ""
				for _, e := range found.Nodes {
					got += e.Identity
					if e.Awaited {
						got += ":awaited"
					}
					if e.Undecided {
						got += ":undecided"
					}
				}
				if err != nil || got != c.want {
					t.Errorf("got %q, %v; want %q", got, err, c.want)
				}
			})
		})
	}
}

func TestAFilterDoesNotWaitForANodeOfAnotherName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(Options{Store: &store.Store{}})
		close(r.loaded)
		r.attach(r.connectedNode("a"), &session{Identity: "a", Instance: protocol.NewID(), via: &peer{}})
		found, err := r.Select(t.Context(), &protocol.Query{Filter: filter.Spec{Identities: []string{"b"}}})
		if waited := time.Since(r.started); err != nil || len(found.Nodes) > 0 || waited > 0 {
			t.Errorf("after %v, got %+v, %v", waited, found.Nodes, err)
		}
	})
}

func TestAStartingBrokerWaitsToHearOnceFromEachMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		routes := map[string]uint64{"b": 1, "c": 1}
		r := New(Options{
			Store:   &store.Store{},
			Cluster: &Cluster{Server: "a", Members: 3, Routes: func() map[string]uint64 { return routes }},
		})
		close(r.loaded)
		for i, server := range []string{"b", "c"} {
			snapshot, _ := json.Marshal(sessionUpdate{Server: server, Number: 1, Begin: true, End: true})
			time.AfterFunc(time.Duration(i+1)*time.Second, func() { r.receiveUpdate(&nats.Msg{Data: snapshot}) })
		}
		for _, when := range []string{"at first", "after losing a member"} {
			_, err := r.Select(t.Context(), &protocol.Query{})
			if waited := time.Since(r.started).Round(time.Second); err != nil || waited != 2*time.Second {
				t.Errorf("%s, the answer came after %v, with error %v", when, waited, err)
			}
			delete(routes, "c")
			if r.Peers() != 1 {
				t.Fatal("the member was not lost")
			}
		}
	})
}
