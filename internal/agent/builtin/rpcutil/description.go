package rpcutil

import (
	"example.org/muster/agents"
	"example.org/muster/internal/wire/rpcutilschema"
)

// Schema describes the agent.
func Schema() agents.Schema { return rpcutilschema.Schema() }
