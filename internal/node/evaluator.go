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
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// An evaluator tests filters and policies for one request. It uses one snapshot of the
// node's facts and agents, and runs each data function at most once for each argument.
// It is not safe for concurrent use.
type evaluator struct {
	*components
	ctx      context.Context
	snapshot *factsource.Snapshot
	agentSet *agentSet
	answers  map[[2]string]json.RawMessage
	deadline time.Time
	// callerKey is [Decoded.CallerKey], once the request has been verified.
	callerKey string
}

// lookUpTimeout bounds the total time of one request's data functions.
const lookUpTimeout = 10 * time.Second

func (c *components) newEvaluator(ctx context.Context) *evaluator {
	return &evaluator{
		components: c,
		ctx:        ctx,
		snapshot:   c.facts.Current(),
		agentSet:   c.agents.Load(),
		deadline:   time.Now().Add(lookUpTimeout),
	}
}

// subject returns this node in the form that filters are matched against.
func (e *evaluator) subject(lookUp func(name, argument string) (json.RawMessage, error)) *filter.Node {
	return &filter.Node{
		Identity: e.node.self.Identity, Facts: e.snapshot.Facts, Classes: e.snapshot.Classes, Agents: e.agentSet.names,
		Data: func(call filter.Call) (value facts.Value, found bool, err error) {
			name := filter.FindFunction(e.agentSet.functions, call.Function)
			if fields := e.agentSet.functions[name].Fields; fields != nil && !slices.Contains(fields, call.Field) {
				return value, false, fmt.Errorf("%s() has no field %q%s",
					call.Function, call.Field, suggest.Hint(call.Field, fields))
			}
			answer, err := lookUp(name, call.Argument)
			if err == nil {
				err = value.UnmarshalJSON(answer)
			}
			value, found = value.Lookup(call.Field)
			return value, found, err
		},
	}
}

// matches tests a caller's filter. A node that lacks one of the filter's data
// functions does not match.
func (e *evaluator) matches(caller string, spec filter.Spec) (bool, error) {
	if spec.IsZero() {
		return true, nil
	}
	f, err := filter.Parse(spec)
	if err != nil {
		return false, err
	}
	verdict, err := f.Match(e.subject(func(name, argument string) (json.RawMessage, error) {
		return e.lookUpAs(caller, name, argument)
	}))
	if errors.Is(err, errNoFunction) {
		return false, nil
	}
	return verdict == filter.Yes, err
}

// forPolicy returns the node that policy rules are matched against. Rules may use any
// data function. It returns nil while a source of facts has never loaded, because a
// rule that denies on a missing fact would otherwise not apply.
func (e *evaluator) forPolicy() *filter.Node {
	if e.snapshot.Incomplete {
		return nil
	}
	return e.subject(e.lookUp)
}

func (e *evaluator) enforce(d policies.Decision) error {
	if d.Allowed {
		return nil
	}
	if d.Doubt {
		e.node.log.Error().Msg(d.Reason)
	}
	if d.Needs != (policies.Needs{}) {
		return needsError{deniedError{d.Reason}, protocol.Needs(d.Needs)}
	}
	return deniedError{d.Reason}
}

var errNoFunction = errors.New("this node has no data function")

// lookUpAs runs a data function for a caller, if policy allows its action.
func (e *evaluator) lookUpAs(caller, name, argument string) (json.RawMessage, error) {
	name = filter.FindFunction(e.agentSet.functions, name)
	if f := e.agentSet.functions[name]; f.Action != "" {
		if err := e.allowFunction(caller, f.agent, f.DataFunction, argument); err != nil {
			return nil, deniedError{fmt.Sprintf("%s() needs the right to run %s %s: %v", name, f.agent, f.Action, err)}
		}
	}
	return e.lookUp(name, argument)
}

func (e *evaluator) lookUp(name, argument string) (json.RawMessage, error) {
	f, ok := e.agentSet.functions[name]
	if !ok {
		return nil, fmt.Errorf("%w %q%s",
			errNoFunction, name, suggest.Hint(name, slices.Collect(maps.Keys(e.agentSet.functions))))
	}
	key := [2]string{name, argument}
	if answer, ok := e.answers[key]; ok {
		return answer, nil
	}
	limit := time.Until(e.deadline).Round(time.Millisecond)
	lookUp := func(ctx context.Context) (json.RawMessage, error) { return f.Lookup(ctx, argument) }
	answer, err := e.node.runAgentCode(e.ctx, limit, func() {}, lookUp)
	if err != nil {
		return nil, fmt.Errorf("%s(): %w", name, err)
	}
	if e.answers == nil {
		e.answers = map[[2]string]json.RawMessage{}
	}
	e.answers[key] = answer
	return answer, nil
}
