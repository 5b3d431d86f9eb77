package nettest

import (
	"encoding/json"

	"example.org/muster/agents"
)

// Schema describes the nettest agent.
func Schema() agents.Schema {
	host := agents.Input{
		Prompt: "Host", Description: "A host name, or an IPv4 or IPv6 address", Type: agents.String,
		Validation: `^[\w:\[][\w.:%\]-]*$`, MaxLength: 253,
	}
	timeout := agents.Input{
		Prompt: "Timeout", Description: "Seconds to wait for an answer, at most 60", Type: agents.Number,
		Optional: true, Default: json.RawMessage("5"),
	}
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: "nettest", Description: "Tests what a node can reach over the network",
			Author: "Muster", License: "Apache-2.0", Version: "1.0.0", Timeout: 60,
		},
		Actions: []agents.Action{{
			Name: "ping", Description: "Sends one ICMP echo request, and fails if no reply comes",
			Display: "always", ReadOnly: true, TimeoutInput: "timeout",
			Input: map[string]agents.Input{"fqdn": host, "timeout": timeout},
			Output: map[string]agents.Output{
				"rtt":     {DisplayAs: "RTT", Description: "The round trip, in milliseconds", Type: agents.Float},
				"address": {DisplayAs: "Address", Description: "The address that answered", Type: agents.String},
			},
			Aggregate: []agents.Aggregate{agents.Summarize("average", "rtt")},
		}, {
			Name: "connect", Description: "Opens and closes a TCP connection, and fails if it cannot",
			Display: "always", ReadOnly: true, TimeoutInput: "timeout",
			Input: map[string]agents.Input{
				"fqdn":    host,
				"port":    {Prompt: "Port", Description: "A TCP port, from 1 to 65535", Type: agents.Integer},
				"timeout": timeout,
			},
			Output: map[string]agents.Output{
				"connect": {
					DisplayAs:   "Connected",
					Description: "Whether the connection opened",
					Type:        agents.Boolean,
					Default:     json.RawMessage("false"),
				},
				"connect_status": {
					DisplayAs: "Connection Status", Type: agents.String,
					Description: "Connected, Connection Refused, Connection Timeout, Unreachable, " +
						"Name Not Resolved or Connection Failed",
				},
				"connect_time": {
					DisplayAs:   "Connection Time",
					Description: "Seconds taken to resolve the name and connect",
					Type:        agents.Float,
				},
			},
			Aggregate: []agents.Aggregate{agents.Summarize("summary", "connect_status")},
		}},
	}
}
