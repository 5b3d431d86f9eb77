package client

import (
	"cmp"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/wire/protocol"
)

// checkInputs checks the request against the targets' schemas, and fills in what the plan
// learns from them. Schemas are untrusted and may differ. The inputs are refused only if
// every schema refuses them. The action counts as changing, or an input as sensitive, if
// any schema says so.
func (p *Plan) checkInputs() error {
	req := &p.req
	p.Schema.Metadata.Name, p.Action.Name = req.Agent, req.Action
	limit := pingLimit
	if req.needsNoAgent() {
		p.Action.ReadOnly = true
		p.Action.Input = map[string]agents.Input{protocol.FindingsInput: {Type: agents.Boolean, Optional: true}}
		if _, err := p.Action.Check(req.Inputs); err != nil {
			return err
		}
	} else {
		var err error
		if limit, err = p.readSchemas(); err != nil {
			return err
		}
	}
	if req.approved != nil {
		p.sensitive = req.approved.PrivateNames
	}
	p.Timeout = cmp.Or(req.Timeout, limit+replyTime)
	if p.detached() {
		// The record expects a result for as long as the node lets the action run.
		p.Timeout = max(p.Timeout, limit+replyTime)
	}
	isStored := p.session.client.cfg.LegacyConnector() == ""
	isConnected := func(e protocol.Entry) bool { return e.Instance != "" }
	switch {
	case req.Queue > 0 && len(p.sensitive) > 0:
		const format = "the input %q is sensitive, so it cannot be stored in a queue; pass it as a secret"
		return fmt.Errorf(format, p.sensitive[0])
	case p.detached() && isStored && len(p.sensitive) > 0 && slices.ContainsFunc(p.matches.Nodes, isConnected):
		const format = "the input %q is sensitive, so the broker cannot store it for a detached call; " +
			"pass it as a secret, or wait for the results"
		return fmt.Errorf(format, p.sensitive[0])
	case req.NoRecord && p.Changing && !req.confirmation:
		p.req.NoRecord = false
	}
	return nil
}

// readSchemas returns the longest time limit among the schemas that accept the request.
func (p *Plan) readSchemas() (limit time.Duration, refusal error) {
	req := &p.req
	names := slices.Sorted(maps.Keys(req.Inputs))
	schemas := decodeSchemas(p.matches.Schemas, req.Agent)
	if len(schemas) == 0 {
		p.Changing = true
		if req.Queue == 0 {
			p.sensitive = names
		}
		return p.Schema.TimeLimit(p.Action, nil), nil
	}
	accepted := false
	for _, schema := range schemas {
		action, err := schema.Action(req.Action)
		if err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		p.Changing = p.Changing || !action.ReadOnly
		for _, name := range names {
			if action.Sensitive(name) && !slices.Contains(p.sensitive, name) {
				p.sensitive = append(p.sensitive, name)
			}
		}
		checked, err := withoutCostlyPatterns(action, req.Inputs).Check(req.Inputs, p.secretNames()...)
		if err != nil {
			refusal = err
			continue
		}
		limit = max(limit, schema.TimeLimit(action, checked))
		if !accepted {
			p.Schema, p.Action, accepted = schema, action, true
		}
	}
	if accepted || req.probe {
		return limit, nil
	}
	return 0, refusal
}

func (p *Plan) secretNames() []string { return slices.Sorted(maps.Keys(p.req.Secrets)) }

// withoutCostlyPatterns drops the patterns that would take long to match against these
// inputs, so that one node's schema cannot stall the call. Nodes still check them.
func withoutCostlyPatterns(action agents.Action, inputs agents.Inputs) agents.Action {
	const longestPattern, mostSteps = 4 << 10, 50_000_000
	action.Input = maps.Clone(action.Input)
	for name, value := range inputs {
		input := action.Input[name]
		if input.PuppetType != "" && puppetTypeCost(input.PuppetType)*int64(len(value)) > mostSteps {
			input.PuppetType, input.Type = "", ""
			action.Input[name] = input
		}
		if input.Validation == "" {
			continue
		}
		if len(input.Validation) > longestPattern || instructions(input.Validation)*int64(len(value)) > mostSteps {
			input.Validation = ""
			action.Input[name] = input
		}
	}
	return action
}

// puppetTypeCost bounds the work that a type takes for each byte. It does not parse a long one.
func puppetTypeCost(text string) int64 {
	const longest, tooCostly = 4 << 10, 1 << 32
	if len(text) > longest {
		return tooCostly
	}
	parsed, err := puppettype.Parse(text, nil)
	if err != nil {
		return tooCostly // A later release may know the type.
	}
	return parsed.Cost()
}

// instructions returns the size of a compiled pattern, which bounds its work for each
// byte. It returns 0 for an invalid pattern.
func instructions(pattern string) int64 {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return 0
	}
	return int64(len(program.Inst))
}
