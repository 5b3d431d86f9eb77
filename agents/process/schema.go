package process

import (
	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
)

// Schema describes the agent.
func Schema() agents.Schema {
	return agents.Schema{
		Metadata: ddl.Metadata(name, "Lists processes", 10),
		Actions: []agents.Action{{
			Name: "list", Description: "List the processes that match", Display: "always", ReadOnly: true,
			Input: map[string]agents.Input{
				"pattern": {Type: agents.String, Prompt: "Pattern", Optional: true, MaxLength: maxPatternLength,
					Description: "A regular expression to find in the command line"},
				"user": {Type: agents.String, Prompt: "User", Optional: true, MaxLength: 256,
					Description: "Only the processes of this account"},
				"just_zombies": ddl.Optional(agents.Boolean, "Zombies",
					"Only processes that have exited and not been waited for"),
			},
			Output: map[string]agents.Output{
				"pslist": ddl.Output(agents.Array, "Processes",
					"For each: pid, ppid, username, cmdline, state, vsize and rss in bytes, tty_nr and tty"),
				"count": ddl.Output(agents.Integer, "Matched Processes", "How many matched"),
				"rss":   ddl.Output(agents.Integer, "Resident Size", "Their resident memory, in bytes"),
				"vsize": ddl.Output(agents.Integer, "Virtual Size", "Their virtual memory, in bytes"),
			},
			Aggregate: []agents.Aggregate{
				agents.Summarize("sum", "count"), agents.Summarize("sum", "rss"), agents.Summarize("sum", "vsize"),
			},
		}},
	}
}
