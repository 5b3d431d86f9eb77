package playbook

import (
	"example.org/muster/client"
	"example.org/muster/facts"
)

// results holds what later steps can ask about earlier ones, by step and node.
type results map[*step]map[string]record

type record struct {
	outcome    client.Outcome
	reply      facts.Set // The reply is kept only if the playbook reads it.
	unreadable error     // Why the reply cannot be read.
}

func (all results) put(s *step, result client.Result) {
	next := record{outcome: result.Outcome}
	if s.repliesUsed {
		next.unreadable = next.reply.UnmarshalJSON(result.Data)
	}
	all.merge(s, result.Sender, next)
}

// merge stores a node's record. In a step that runs several times, the first record that
// is not ok is kept; otherwise the last one is.
func (all results) merge(s *step, node string, next record) {
	if all[s] == nil {
		all[s] = map[string]record{}
	}
	if last, ok := all[s][node]; !ok || last.outcome == client.OK {
		all[s][node] = next
	}
}

func (all results) add(more results) {
	for s, records := range more {
		for node, next := range records {
			all.merge(s, node, next)
		}
	}
}

// records returns a step's results. Inside a group, the group's own steps have only the
// results of the current batch.
func (sc *scope) records(s *step) map[string]record {
	if sc.outer != nil && s.within != sc.batch.group {
		return sc.outer.records(s)
	}
	return sc.results[s]
}
