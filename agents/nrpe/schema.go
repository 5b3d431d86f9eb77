package nrpe

import (
	"encoding/json"
	"strconv"

	"example.org/muster/agents"
)

// Schema describes the nrpe agent.
func Schema() agents.Schema {
	text := func(label, description string) agents.Output {
		return agents.Output{DisplayAs: label, Description: description, Type: agents.String, Default: agents.Text("")}
	}
	timeout := agents.Input{
		Prompt: "Timeout", Description: "Seconds after which a check is stopped and counts as UNKNOWN",
		Type: agents.Number, Optional: true, Default: json.RawMessage(strconv.Itoa(defaultSeconds)),
	}
	exitCode := agents.Output{
		DisplayAs:   "Exit Code",
		Description: "0, 1, 2 or 3; any other ending counts as 3",
		Type:        agents.Integer,
		Default:     json.RawMessage("3"),
	}
	state := agents.Output{
		DisplayAs:   "State",
		Description: "OK, WARNING, CRITICAL or UNKNOWN",
		Type:        agents.String,
		Default:     agents.Text("UNKNOWN"),
	}
	summary := []agents.Aggregate{agents.Summarize("summary", "state")}
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: "nrpe", Description: "Runs the monitoring checks in a node's NRPE configuration",
			Author: "Muster", License: "Apache-2.0", Version: "1.0.0", Timeout: defaultSeconds + 10,
		},
		Actions: []agents.Action{{
			Name: "runcommand", Description: "Runs one check, and fails unless it is OK",
			ReadOnly: true, TimeoutInput: "timeout", Aggregate: summary,
			Input: map[string]agents.Input{
				"command": {
					Prompt:      "Check",
					Description: "The NAME of a command[NAME] line",
					Type:        agents.String,
					Validation:  `^[\w.-]+$`,
					MaxLength:   128,
				},
				"args": {
					Prompt:      "Arguments",
					Description: "The values of $ARG1$, $ARG2$ and so on, separated by !",
					Type:        agents.String,
					MaxLength:   1024,
					Optional:    true,
				},
				"timeout": timeout,
			},
			Output: map[string]agents.Output{
				"command":  text("Command", "The check's name"),
				"output":   text("Output", "What the check printed, without its performance data"),
				"perfdata": text("Performance Data", "What the check printed after |"),
				"exitcode": exitCode,
				"state":    state,
			},
		}, {
			Name:        "runallcommands",
			Description: "Runs every check that takes no arguments, and fails unless all are OK",
			Display:     "always", ReadOnly: true, TimeoutInput: "timeout", Aggregate: summary,
			Input: map[string]agents.Input{"timeout": timeout},
			Output: map[string]agents.Output{
				"commands": {
					DisplayAs:   "Commands",
					Description: "The outputs of runcommand for each check, by name",
					Type:        agents.Hash,
					Default:     json.RawMessage("{}"),
				},
				"exitcode": exitCode,
				"state":    state,
			},
		}},
	}
}
