package node

import (
	"encoding/json"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/wire/protocol"
)

// answerDiscovery answers a ping or a discovery request. No policy applies to either.
func (r *request) answerDiscovery() error {
	if err := r.auditRequest(); err != nil {
		return err
	}
	answer := r.pong
	if r.Mode == protocol.ModeMatch {
		answer = r.describe
	}
	data, err := answer()
	if err != nil {
		return err
	}
	r.finish(Answer{ResultHeader: resultOf(nil), Data: data})
	return nil
}

// pong returns the encoded [protocol.Pong] that answers a ping.
func (r *request) pong() ([]byte, error) {
	pong := protocol.Pong{Time: time.Now().Unix()}
	if string(r.Inputs[protocol.FindingsInput]) == "true" {
		pong.Findings = r.findings()
	}
	return json.Marshal(pong)
}

// describe returns the encoded [protocol.Match] that answers a discovery request.
func (r *request) describe() ([]byte, error) {
	match := protocol.Match{Capabilities: protocol.Capabilities{Version: version.Release, Features: protocol.Features()}}
	match.AgeLimits = ageLimits(r.cfg)
	for _, schema := range r.agentSet.schemas() {
		if !r.Describe || r.Agent != "" && r.Agent != schema.Metadata.Name {
			continue
		}
		if action, err := schema.Action(r.Action); err == nil {
			schema.Actions = []agents.Action{action}
		}
		encoded, err := json.Marshal(schema)
		if err != nil {
			return nil, err
		}
		match.Schemas = append(match.Schemas, encoded)
	}
	if value, ok := r.snapshot.Facts.Lookup(r.GroupBy); ok && r.GroupBy != "" {
		match.Group = protocol.Sum([]byte(r.ID + value.String())).String()[:16]
	}
	return json.Marshal(match)
}
