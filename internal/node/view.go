package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/policies"
)

// A view is the node as one request sees it: one snapshot of its facts and
// agents, and each data function's answer at most once. It is for one goroutine.
type view struct {
	*setup
	ctx      context.Context
	snapshot *factsource.Snapshot
	set      *agentSet
	answers  map[[2]string]json.RawMessage
	deadline time.Time
}

// lookUpTime bounds all of one request's data functions together.
const lookUpTime = 10 * time.Second

func (s *setup) view(ctx context.Context) *view {
	return &view{setup: s, ctx: ctx, snapshot: s.facts.Current(), set: s.agents.Load(), deadline: time.Now().Add(lookUpTime)}
}

// A denial is a refusal by policy, or for doubt.
type denial struct{ reason string }

func (d denial) Error() string { return d.reason }

func (v *view) subject(lookUp func(name, argument string) (json.RawMessage, error)) *filter.Node {
	return &filter.Node{
		Identity: v.node.self.Identity, Facts: v.snapshot.Facts, Classes: v.snapshot.Classes, Agents: v.set.names,
		Data: func(call filter.Call) (value facts.Value, found bool, err error) {
			if fields := v.set.functions[call.Function].Fields; fields != nil && !slices.Contains(fields, call.Field) {
				return value, false, fmt.Errorf("%s() has no field %q%s", call.Function, call.Field, suggest.Hint(call.Field, fields))
			}
			answer, err := lookUp(call.Function, call.Argument)
			if err == nil {
				err = value.UnmarshalJSON(answer)
			}
			value, found = value.Lookup(call.Field)
			return value, found, err
		},
	}
}

// matches tests a caller's filter. A node that lacks one of its functions does
// not match, as one that lacks its agent would not.
func (v *view) matches(caller string, spec filter.Spec) (bool, error) {
	if spec.IsZero() {
		return true, nil
	}
	f, err := filter.Parse(spec)
	if err != nil {
		return false, err
	}
	verdict, err := f.Match(v.subject(func(name, argument string) (json.RawMessage, error) {
		return v.lookUpAs(caller, name, argument)
	}))
	if errors.Is(err, errNoFunction) {
		return false, nil
	}
	return verdict == filter.Yes, err
}

// forPolicy returns what rules are matched against. Whoever wrote them may use
// any function. While a source of facts has never loaded it is nil, or a rule
// that denies on a fact would be lost.
func (v *view) forPolicy() *filter.Node {
	if v.snapshot.Incomplete {
		return nil
	}
	return v.subject(v.lookUp)
}

// allow returns a denial unless the caller may run the action.
func (v *view) allow(caller, agent, action string) error {
	if !v.authorize {
		return nil
	}
	return v.enforce(v.policies.Decide(policies.Request{Caller: caller, Agent: agent, Action: action, Node: v.forPolicy()}))
}

func (v *view) enforce(d policies.Decision) error {
	if d.Allowed {
		return nil
	}
	if d.Doubt {
		v.node.log.Error().Msg(d.Reason)
	}
	return denial{d.Reason}
}

var errNoFunction = errors.New("this node has no data function")

// lookUpAs runs a data function for a caller, if policy allows its action.
func (v *view) lookUpAs(caller, name, argument string) (json.RawMessage, error) {
	if f := v.set.functions[name]; f.Action != "" {
		if err := v.allow(caller, f.agent, f.Action); err != nil {
			return nil, denial{fmt.Sprintf("%s() needs the right to run %s %s: %v", name, f.agent, f.Action, err)}
		}
	}
	return v.lookUp(name, argument)
}

func (v *view) lookUp(name, argument string) (json.RawMessage, error) {
	f, ok := v.set.functions[name]
	if !ok {
		return nil, fmt.Errorf("%w %q%s", errNoFunction, name, suggest.Hint(name, slices.Collect(maps.Keys(v.set.functions))))
	}
	key := [2]string{name, argument}
	if answer, ok := v.answers[key]; ok {
		return answer, nil
	}
	answer, err := v.node.guard(v.ctx, time.Until(v.deadline).Round(time.Millisecond), func() {}, func(ctx context.Context) (json.RawMessage, error) {
		return f.Lookup(ctx, argument)
	})
	if err != nil {
		return nil, fmt.Errorf("%s(): %w", name, err)
	}
	if v.answers == nil {
		v.answers = map[[2]string]json.RawMessage{}
	}
	v.answers[key] = answer
	return answer, nil
}
