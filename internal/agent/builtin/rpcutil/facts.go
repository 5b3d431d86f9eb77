package rpcutil

import (
	"context"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/facts"
)

type namedFact struct {
	Fact  string      `json:"fact"`
	Value facts.Value `json:"value"`
}

func (d Daemon) getFact(_ context.Context, _ *agents.Request, in namedFact) (*namedFact, error) {
	in.Value, _ = d.Snapshot().Facts.Lookup(in.Fact)
	return &in, nil
}

type factNames struct {
	Facts string `json:"facts"`
}

type factValues struct {
	Values map[string]facts.Value `json:"values"`
}

func (d Daemon) getFacts(_ context.Context, _ *agents.Request, in factNames) (*factValues, error) {
	set, out := d.Snapshot().Facts, factValues{map[string]facts.Value{}}
	for name := range strings.SplitSeq(in.Facts, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			out.Values[name], _ = set.Lookup(name)
		}
	}
	return &out, nil
}
