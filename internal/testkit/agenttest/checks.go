package agenttest

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"

	"example.org/muster/agents"
)

// Wrap is like Start, but takes an agent that already exists.
func Wrap(t *testing.T, agent agents.Agent) Agent { return Agent{t, agent} }

// Data calls the named data function. It fails the test if the function names
// no action of its agent, or returns other fields than it declares.
func (a Agent) Data(function, argument string) Reply {
	a.t.Helper()
	functions := a.agent.(agents.DataSource).DataFunctions()
	at := slices.IndexFunc(functions, func(f agents.DataFunction) bool { return f.Name == function })
	if at < 0 {
		a.t.Fatalf("there is no data function %s", function)
	}
	f, reply := functions[at], Reply{t: a.t, call: function + "(" + argument + ")"}
	if _, err := a.agent.Schema().Action(f.Action); err != nil {
		a.t.Errorf("%s is not subject to policy: %v", function, err)
	}
	var data json.RawMessage
	data, reply.err = f.Lookup(a.t.Context(), argument)
	if reply.err != nil {
		return reply
	}
	err := json.Unmarshal(data, &reply.data)
	if err != nil || !slices.Equal(slices.Sorted(maps.Keys(reply.data)), slices.Sorted(slices.Values(f.Fields))) {
		a.t.Errorf("%s gives %s, but declares %v", reply.call, data, f.Fields)
	}
	return reply
}

// Invalid is like Fails, and also requires the status InvalidInput.
func (r Reply) Invalid(message string) Reply {
	r.t.Helper()
	if chosen, ok := errors.AsType[*agents.Error](r.err); !ok || chosen.Status != agents.InvalidInput {
		r.t.Fatalf("%s: got the error %v, want an invalid input", r.call, r.err)
	}
	return r.Fails(message)
}
