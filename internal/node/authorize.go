package node

import (
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/policies"
)

// callerKeyKey is the key under which an action's context holds the fingerprint of its caller's key.
type callerKeyKey struct{}

// allowAction returns a deniedError unless the caller may run the request's action with its inputs.
// It reports no unknown action or invalid input, because only an allowed caller may learn of those.
func (r *request) allowAction() (err error) {
	request := r.policyRequest()
	request.Inputs = r.policyInputs(r.Agent, r.Action, r.Inputs, slices.Sorted(maps.Keys(r.Secrets)))
	if r.authorize && r.confirmsOwnInstall() {
		decision := r.policies.DecideAtBest(request)
		r.inputsTested = decision.TestedInputs
		return r.enforce(decision)
	}
	r.inputsTested, err = r.decide(request)
	return err
}

// policyRequest returns what the policies for the request's action, secrets and kill are told of it.
func (r *request) policyRequest() policies.Request {
	request := r.question(r.Caller, r.Agent, r.Action)
	request.Reason = r.Reason
	if r.proposal != nil {
		request.Approvers, request.Rejecter = r.proposal.approvers, r.proposal.rejecter
	}
	return request
}

// question returns a policy request for something that a caller reads on the side, such as a data
// function in a filter. The call's reason and approvals do not extend to that.
func (e *evaluator) question(caller, agent, action string) policies.Request {
	return policies.Request{Caller: caller, CallerKey: e.callerKey, Agent: agent, Action: action, Node: e.forPolicy()}
}

// checkInputs returns the inputs for the action. If a policy has tested them, they are in the form
// that it saw.
func (r *request) checkInputs(action agents.Action, given agents.Inputs, later ...string) (agents.Inputs, error) {
	checked, err := action.Check(given, later...)
	if err == nil && r.inputsTested {
		checked = action.Canonical(checked)
	}
	return checked, err
}

// allow returns a deniedError unless the caller may run the action with these inputs.
func (e *evaluator) allow(caller, agent, action string, values agents.Inputs) error {
	request := e.question(caller, agent, action)
	request.Inputs = e.policyInputs(agent, action, values, nil)
	_, err := e.decide(request)
	return err
}

// allowFunction returns a deniedError unless the caller may run the action behind a data function.
// A rule on inputs sees the argument only if the function says which input that is.
func (e *evaluator) allowFunction(caller, agent string, f agents.DataFunction, argument string) error {
	if f.Input != "" {
		return e.allow(caller, agent, f.Action, agents.Inputs{f.Input: agents.Text(argument)})
	}
	_, err := e.decide(e.question(caller, agent, f.Action))
	return err
}

// policyInputs returns nil if this node lacks the action.
func (e *evaluator) policyInputs(agent, action string, values agents.Inputs, secrets []string) *policies.Inputs {
	_, declared, err := e.agentSet.find(agent, action)
	if err != nil {
		return nil
	}
	return &policies.Inputs{Action: declared, Values: values, Secrets: secrets}
}

func (e *evaluator) decide(request policies.Request) (inputsTested bool, err error) {
	if !e.authorize {
		return false, nil
	}
	decision := e.policies.Decide(request)
	return decision.TestedInputs, e.enforce(decision)
}
