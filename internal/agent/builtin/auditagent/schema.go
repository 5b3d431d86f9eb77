package auditagent

import (
	"encoding/json"
	"strconv"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
	"example.org/muster/internal/wire/protocol"
)

// Schema describes the agent.
func Schema() agents.Schema {
	// An input that only narrows a search gives no further power.
	limit := ddl.Incidental(agents.Integer, "Limit", "The most entries to return")
	limit.Default = json.RawMessage(strconv.Itoa(protocol.DefaultAuditLimit))
	return agents.Schema{
		Metadata: ddl.Metadata(protocol.AuditAgent, "Searches the node's own audit log", 300),
		Actions: []agents.Action{{
			Name: protocol.AuditAction, Description: "Find the newest requests in the log and its rotated files",
			Display: "always", ReadOnly: true,
			Input: map[string]agents.Input{
				"callers":  ddl.Incidental(agents.Array, "Callers", "Only requests by one of these callers"),
				"actions":  ddl.Incidental(agents.Array, "Actions", "Only requests for one of these agents or actions"),
				"outcomes": ddl.Incidental(agents.Array, "Outcomes", "Only requests with one of these outcomes"),
				"changing": ddl.Incidental(agents.Boolean, "Changing", "Only actions that can change things"),
				"since":    ddl.Incidental(agents.String, "Since", "Only requests from this time on, in RFC 3339"),
				"until":    ddl.Incidental(agents.String, "Until", "Only requests before this time, in RFC 3339"),
				"search":   ddl.Incidental(agents.String, "Search", "Words that must all occur in the inputs or the reason"),
				"limit":    limit,
			},
			Output: map[string]agents.Output{
				"entries":    ddl.Output(agents.Array, "Entries", "Each request's line with its outcome, newest first"),
				"more":       ddl.Output(agents.Boolean, "More", "Whether older requests match too"),
				"torn_lines": ddl.Output(agents.Integer, "Torn lines", "How many damaged lines were skipped"),
			},
		}},
	}
}
