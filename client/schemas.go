package client

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"example.org/muster/agents"
)

// Schemas returns the distinct schemas that the selected nodes report for an agent, or for
// all agents if agent is empty. They are sorted by name.
func (c *Client) Schemas(ctx context.Context, sel Selection, agent string) ([]agents.Schema, error) {
	q, err := c.query(sel)
	if err != nil {
		return nil, err
	}
	q.Agent, q.Describe = agent, true
	found, err := c.Session().transport.Select(ctx, q)
	if err != nil {
		return nil, err
	}
	schemas := decodeSchemas(found.Schemas, agent)
	if len(schemas) == 0 {
		return nil, noTargets(q, found)
	}
	slices.SortStableFunc(schemas, func(a, b agents.Schema) int {
		return strings.Compare(a.Metadata.Name, b.Metadata.Name)
	})
	return schemas, nil
}

// decodeSchemas skips any schema that does not parse, so that one node cannot prevent a
// call to the others.
func decodeSchemas(encoded []json.RawMessage, agent string) (schemas []agents.Schema) {
	for _, raw := range encoded {
		var s agents.Schema
		if json.Unmarshal(raw, &s) == nil && (agent == "" || s.Metadata.Name == agent) {
			schemas = append(schemas, s)
		}
	}
	return schemas
}
