// Package rpcutilschema describes rpcutil, the agent that every node has. It is separate
// from the agent because a client needs it too: MCollective's nodes do not send schemas.
package rpcutilschema

import (
	"example.org/muster/agents"
	"example.org/muster/internal/base/version"
)

// Name is the agent's name.
const Name = "rpcutil"

// Schema describes the agent.
func Schema() agents.Schema {
	type (
		inputs  = map[string]agents.Input
		outputs = map[string]agents.Output
	)
	text := func(prompt, description, validation string, maxLength int) agents.Input {
		return agents.Input{Prompt: prompt, Description: description, Type: agents.String, Validation: validation, MaxLength: maxLength}
	}
	out := func(label, description string, kind agents.Type) agents.Output {
		return agents.Output{DisplayAs: label, Description: description, Type: kind}
	}
	action := func(name, description string, in inputs, results outputs, summarized ...string) agents.Action {
		a := agents.Action{Name: name, Description: description, Display: "always", ReadOnly: true, Input: in, Output: results}
		for _, output := range summarized {
			a.Aggregate = append(a.Aggregate, agents.Summarize("summary", output))
		}
		return a
	}
	var (
		agentNames     = out("Agents", "The names of the loaded agents", agents.Array)
		inactive       = out("Inactive Agents", "Why each of the other agents is not loaded", agents.Hash)
		release        = out("Version", "The daemon's release", agents.String)
		mainCollective = out("Main Collective", "The node's main collective", agents.String)
		collectives    = out("All Collectives", "The collectives that the node is in", agents.Array)
		query          = text("Query", "The function's argument", "", 4096)
	)
	query.Optional = true
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: Name, Description: "What a node is, and how its daemon is doing",
			Author: "The Muster project", License: "Apache-2.0", Version: version.Release, URL: "https://example.org/muster", Timeout: 10,
		},
		Actions: []agents.Action{
			action("ping", "Answer with the node's time", inputs{},
				outputs{"pong": out("Timestamp", "The time, in Unix seconds", agents.Integer)}),
			action("inventory", "List the node's agents, facts, classes and collectives", inputs{}, outputs{
				"agents": agentNames, "inactive_agents": inactive, "version": release,
				"main_collective": mainCollective, "collectives": collectives,
				"facts":        out("Facts", "Every fact", agents.Hash),
				"classes":      out("Classes", "Every class", agents.Array),
				"problems":     out("Problems", "The sources of facts or classes that are broken", agents.Array),
				"data_plugins": out("Data Plugins", "The data functions that filters can call", agents.Array),
			}),
			action("get_fact", "Get one fact",
				inputs{"fact": text("Fact", "The fact's name, or a dotted path", `^.+$`, 512)},
				outputs{
					"fact":  out("Fact", "The name that was asked for", agents.String),
					"value": out("Value", "Its value, or null if the node has none", ""),
				}, "value"),
			action("get_facts", "Get several facts",
				inputs{"facts": text("Facts", "Names or dotted paths, between commas", `^.+$`, 4096)},
				outputs{"values": out("Values", "The value of each, or null", agents.Hash)}),
			action("agent_inventory", "Describe the node's agents", inputs{}, outputs{
				"agents":          out("Agents", "Each loaded agent's name, description, author, licence, version, URL and timeout", agents.Array),
				"inactive_agents": inactive,
			}),
			action("collective_info", "List the node's collectives", inputs{},
				outputs{"main_collective": mainCollective, "collectives": collectives}, "collectives"),
			action("daemon_stats", "Get the daemon's counters", inputs{}, outputs{
				"agents": agentNames, "version": release,
				"pid":         out("PID", "The daemon's process id", agents.Integer),
				"configfile":  out("Config File", "Its main configuration file", agents.String),
				"starttime":   out("Start Time", "When it started, in Unix seconds", agents.Integer),
				"threads":     out("Threads", "How many goroutines it has", agents.Array),
				"times":       out("Times", "Seconds of processor time: utime, stime, cutime and cstime", agents.Hash),
				"total":       out("Total Messages", "Requests received", agents.Integer),
				"validated":   out("Security Validated", "Requests with a good signature", agents.Integer),
				"unvalidated": out("Failed Security", "Requests without one", agents.Integer),
				"ttlexpired":  out("TTL Expired", "Requests that were too old", agents.Integer),
				"passed":      out("Passed Filter", "Requests whose filter matched", agents.Integer),
				"filtered":    out("Failed Filter", "Requests whose filter did not", agents.Integer),
				"denied":      out("Denied", "Requests that a policy refused", agents.Integer),
				"replies":     out("Replies", "Replies sent", agents.Integer),
			}, "version", "agents"),
			action("get_config_item", "Get one of the settings that hold no secret",
				inputs{"item": text("Setting", "The setting's key", `^.+$`, 120)},
				outputs{
					"item":  out("Property", "The key that was asked for", agents.String),
					"value": out("Value", "Its value as text, or null if it has none", ""),
				}, "value"),
			action("get_data", "Call a data function, and get all its fields",
				inputs{"source": text("Function", "The data function's name", `^\w+$`, 50), "query": query}, outputs{}),
		},
	}
}
