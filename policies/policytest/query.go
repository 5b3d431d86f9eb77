// Package policytest decides requests by policy files, away from any node. A [Query] is one
// request, as for mco policy check. [Run] runs a file of expected decisions, as mco policy test does.
package policytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/policies"
)

// A Query is a request to run an action, to kill another caller's job, or to use a secret.
type Query struct {
	// Caller and each of Approvers is "KIND=NAME", "key=SHA256:...", or both with a space between them.
	Caller        string
	Approvers     []string
	Reason        string
	Agent, Action string
	Inputs        agents.Inputs
	// SecretInputs names the inputs that are given as secrets.
	SecretInputs []string
	// Kill asks about a kill of another caller's Agent and Action.
	Kill bool
	// Secret is a reference for secrets.policy to decide, in place of an action.
	Secret string
	// Node is nil if nothing is known of the node.
	Node *filter.Node
}

// Schemas returns the schemas of the standard agents, and those in these JSON files, by agent.
func Schemas(files ...string) (map[string]agents.Schema, error) {
	schemas := catalog.Schemas()
	for _, file := range files {
		text, err := textfile.Read(file)
		if err != nil {
			return nil, err
		}
		var schema agents.Schema
		if err := json.Unmarshal(text, &schema); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if schema.Metadata.Name == "" {
			return nil, fmt.Errorf("%s is not an agent's schema, because it has no metadata.name", file)
		}
		schemas[schema.Metadata.Name] = schema
	}
	return schemas, nil
}

// Decide returns the decision of a node that has these policies and agents. Inputs that the action
// would refuse are an error, so that a misspelt input is not taken for a denial.
func (q Query) Decide(store *policies.Store, schemas map[string]agents.Schema) (policies.Decision, error) {
	q.Action = fullAction(schemas, q.Agent, q.Action)
	request, err := q.request()
	hasInputs := len(q.Inputs)+len(q.SecretInputs) > 0
	switch {
	case !strings.Contains(q.Caller, "="):
		return policies.Decision{}, errors.New("give the caller as KIND=NAME, such as cert=alice")
	case err != nil:
		return policies.Decision{}, err
	case hasInputs && (q.Kill || q.Secret != ""):
		return policies.Decision{}, errors.New("a kill or a secret is decided without inputs")
	case q.Secret != "" && q.Agent+q.Action == "" && !q.Kill:
		ref, err := secrets.ParseRef(q.Secret)
		if err != nil {
			return policies.Decision{}, err
		}
		return store.DecideSecret(request, ref.Path()), nil
	case q.Secret != "" || q.Agent == "" || q.Action == "":
		return policies.Decision{}, errors.New("give an agent and an action, or else a secret")
	case q.Kill:
		return store.DecideKill(request), nil
	}
	var invalid error
	request.Inputs, invalid = q.inputs(schemas)
	decision := store.Decide(request)
	_, hasSchema := schemas[q.Agent]
	if invalid != nil && (decision.TestedInputs || hasInputs && hasSchema) {
		return policies.Decision{}, invalid
	}
	return decision, nil
}

func (q Query) inputs(schemas map[string]agents.Schema) (*policies.Inputs, error) {
	schema, found := schemas[q.Agent]
	if !found {
		return nil, fmt.Errorf("a rule tests the inputs of %s, which is not a standard agent; give its schema", q.Agent)
	}
	if isUnknowableTask(schemas, q.Agent, q.Action) {
		return nil, fmt.Errorf("the parameters of %s are not known; give the modulepath that has it", q.Action)
	}
	action, err := schema.Action(q.Action)
	if err != nil {
		return nil, err
	}
	_, err = action.Check(q.Inputs, q.SecretInputs...)
	return &policies.Inputs{Action: action, Values: q.Inputs, Secrets: q.SecretInputs}, err
}
