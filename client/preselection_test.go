package client

import (
	"testing"
	"time"

	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

func TestAPreselectionAnswersOnlyTheSameQuestionOnce(t *testing.T) {
	web := filter.Spec{Facts: []string{"role=web"}}
	for _, c := range []struct {
		name string
		edit func(*transport.Query, *Preselection)
		want bool
	}{
		{"the action", func(*transport.Query, *Preselection) {}, true},
		{"a ping with the filter", func(q *transport.Query, _ *Preselection) { q.Agent, q.Filter = "", web }, true},
		{"another filter", func(q *transport.Query, _ *Preselection) { q.Filter.Classes = []string{"db"} }, false},
		{"another action", func(q *transport.Query, _ *Preselection) { q.Action = "stop" }, false},
		{"another collective", func(q *transport.Query, _ *Preselection) { q.Collective = "eu" }, false},
		{"fewer nodes", func(q *transport.Query, _ *Preselection) { q.Names = q.Names[:1] }, false},
		{"groups", func(q *transport.Query, _ *Preselection) { q.GroupBy = "rack" }, false},
		{"later", func(_ *transport.Query, p *Preselection) { p.at = time.Now().Add(-time.Second) }, false},
	} {
		p := &Preselection{
			query:   transport.Query{Query: protocol.Query{Filter: web, Agent: "service", Action: "start"}},
			matches: protocol.RosterAnswer{Nodes: []protocol.Entry{{Identity: "a"}, {Identity: "b"}}},
			at:      time.Now().Add(time.Hour), // It stays fresh on a slow machine.
		}
		q := transport.Query{Query: protocol.Query{Names: []string{"a", "b"}, Agent: "service", Action: "start"}}
		c.edit(&q, p)
		_, first := p.answer(q)
		_, second := p.answer(q)
		if first != c.want || second {
			t.Errorf("%s: answered %v, and then %v", c.name, first, second)
		}
	}
}
