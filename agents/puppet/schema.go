package puppet

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
)

type (
	inputs  = map[string]agents.Input
	outputs = map[string]agents.Output
)

func toggle(prompt, description string) agents.Input {
	return agents.Input{Prompt: prompt, Description: description, Type: agents.Boolean, Optional: true}
}

func optionalText(prompt, description, pattern string, length int) agents.Input {
	return agents.Input{
		Prompt:      prompt,
		Description: description,
		Type:        agents.String,
		Optional:    true,
		Validation:  pattern,
		MaxLength:   length,
	}
}

// output declares an output whose default is the given JSON, or null for "".
func output(kind agents.Type, label, description, initial string) agents.Output {
	return agents.Output{
		Type: kind, DisplayAs: label, Description: description, Default: json.RawMessage(cmp.Or(initial, "null")),
	}
}

func aggregates(function string, names ...string) (all []agents.Aggregate) {
	for _, name := range names {
		all = append(all, agents.Summarize(function, name))
	}
	return all
}

func merged(sets ...outputs) outputs {
	all := outputs{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// Schema describes the puppet agent.
func Schema() agents.Schema {
	const tagList = `^\w[\w:.-]*( *, *\w[\w:.-]*)*$`
	environment := optionalText("Environment", "The Puppet environment to use", `^\w+$`, 100)
	noop := toggle("No-op", "Only report whether anything would change")
	changed := output(agents.Boolean, "Changed", "Whether anything changed or, with noop, would change", "false")
	enabled := output(agents.Boolean, "Enabled", "Whether Puppet may run", "")
	lock := outputs{
		"status":  output(agents.String, "Status", "What was done, in words", `""`),
		"enabled": enabled,
		"changed": changed,
	}
	when := outputs{
		"lastrun": output(agents.Integer, "Last Run",
			"When the last run ended, in Unix seconds; 0 if there was none", "0"),
		"since_lastrun": output(agents.Integer, "Since Last Run", "Seconds since then; null if there was none", ""),
	}
	resources := outputs{
		"total_resources":   output(agents.Integer, "Total Resources", "Resources in the catalog", ""),
		"changed_resources": output(agents.Integer, "Changed Resources", "Resources that were changed", ""),
		"corrected_resources": output(agents.Integer, "Corrected Resources",
			"Resources that had drifted and were put back", ""),
		"out_of_sync_resources": output(agents.Integer, "Out of Sync Resources",
			"Resources that differed from the catalog", ""),
		"failed_resources": output(agents.Integer, "Failed Resources", "Resources that could not be applied", ""),
	}
	return agents.Schema{
		Metadata: agents.Metadata{
			Name: "puppet", Description: "Runs, locks and inspects the Puppet agent",
			Author: "Muster", License: "Apache-2.0", Version: "1.0.0", Timeout: 20,
		},
		Actions: []agents.Action{{
			Name: "status", Description: "Reports what Puppet is doing", Display: "always", ReadOnly: true,
			Input: inputs{},
			Output: merged(when, outputs{
				"status": output(agents.String, "Status", "disabled, applying a catalog, idling or stopped",
					`"unknown"`),
				"message":         output(agents.String, "Summary", "The status and the last run, in words", `""`),
				"enabled":         enabled,
				"disable_message": output(agents.String, "Lock Message", "Why Puppet was disabled", `""`),
				"applying":        output(agents.Boolean, "Applying", "Whether a run is in progress", "false"),
				"idling": output(agents.Boolean, "Idling", "Whether the daemon is waiting for its next run",
					"false"),
				"daemon_present": output(agents.Boolean, "Daemon Running",
					"Whether Puppet runs as a daemon or service", "false"),
			}),
			Aggregate: aggregates("summary", "status", "enabled", "daemon_present", "applying", "idling"),
		}, {
			Name:        "disable",
			Description: "Keeps Puppet from running; if it is disabled already, the first message stays",
			Input: inputs{
				"message": optionalText("Message", "The reason; the caller and the time if absent", "", 1024),
				"noop":    noop,
			},
			Output: lock, Aggregate: aggregates("summary", "enabled"),
		}, {
			Name: "enable", Description: "Lets Puppet run",
			Input: inputs{
				"message": optionalText("Message", "Enable only where Puppet was disabled with this message", "", 1024),
				"noop":    noop,
			},
			Output: lock, Aggregate: aggregates("summary", "enabled"),
		}, {
			Name: "runonce", Description: "Starts a run and, with wait, reports how it went", TimeoutInput: "timeout",
			Background: true, WaitInput: "wait",
			Input: inputs{
				"wait": toggle("Wait", "Wait for the run, after any that is in progress, and fail if it fails"),
				"timeout": {
					Prompt: "Timeout", Description: "Seconds to wait; the run itself is never stopped",
					Type: agents.Number, Optional: true, Default: json.RawMessage(strconv.Itoa(defaultWaitSeconds)),
				},
				"skip_disabled": ddl.Incidental(agents.Boolean, "Skip disabled",
					"Succeed, without a run, where Puppet is disabled"),
				"force": toggle("Force", "Start at once, with no splay"),
				"noop":  toggle("No-op", "Passes --noop or, if false, --no-noop"),
				"splay": toggle("Splay", "Start after a random delay"),
				"splaylimit": {
					Prompt:      "Splay limit",
					Description: "The longest delay, in seconds",
					Type:        agents.Number,
					Optional:    true,
				},
				"use_cached_catalog": toggle("Use cached catalog", "Apply the last catalog without asking the server"),
				"ignoreschedules":    toggle("Ignore schedules", "Apply resources outside their schedules too"),
				"tags": optionalText("Tags", "Apply only resources with these tags, separated by commas",
					tagList, 1024),
				"skip_tags":   optionalText("Skip tags", "Leave out resources with these tags", tagList, 1024),
				"environment": environment,
				"server": optionalText("Server", "HOST or HOST:PORT, where the node allows that",
					`^(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?$`, 260),
			},
			Output: merged(resources, outputs{
				"result": output(agents.String, "Result",
					"started, running, disabled or, of a finished run, unchanged, changed or failed", `"failed"`),
				"summary": output(agents.String, "Summary", "The result, in words", `""`),
				"initiated_at": output(agents.Integer, "Initiated At",
					"When the run was started, in Unix seconds; 0 if none was", "0"),
				"changed": output(agents.Boolean, "Changed",
					"Of a finished run, whether it made changes or, with noop, would; "+
						"else whether a real run was started", "false"),
				"exitcode": output(agents.Integer, "Exit Code", "Puppet's detailed exit code, of a finished run",
					""),
			}),
			Aggregate: aggregates("summary", "result"),
		}, {
			Name:        "last_run_summary",
			Description: "Reports the figures of the last run",
			Display:     "always",
			ReadOnly:    true,
			Input:       inputs{"logs": toggle("Logs", "Include the run's log")},
			Output: merged(when, resources, outputs{
				"failed": output(agents.Boolean, "Failed",
					"Whether the run got no catalog, fell back on the cached one, or had failures", "false"),
				"config_version": output(agents.String, "Config Version",
					"The catalog's version; null if there was no catalog", ""),
				"config_retrieval_time": output(agents.Float, "Config Retrieval Time",
					"Seconds taken to get the catalog", "0"),
				"total_time": output(agents.Float, "Total Time", "Seconds that the run took", "0"),
				"type_distribution": output(agents.Hash, "Type Distribution",
					"The number of resources of each type", "{}"),
				"summary": output(agents.Hash, "Summary", "All of Puppet's summary file", "{}"),
				"logs": output(agents.Array, "Last Run Logs",
					"Each line's time, time_utc, level, source and msg", "[]"),
			}),
			Aggregate: append(aggregates("summary", "failed"),
				aggregates("average", "config_retrieval_time", "total_time", "total_resources")...),
		}, {
			Name:        "resource",
			Description: "Applies one resource, where the node allows its type; other inputs are its properties",
			Display:     "always", OpenInputs: true, Timeout: 300,
			Input: inputs{
				"type": {
					Prompt:      "Type",
					Description: "The resource's type",
					Type:        agents.String,
					Validation:  `^[A-Za-z]\w*$`,
					MaxLength:   50,
				},
				"name": {
					Prompt:      "Name",
					Description: "The resource's name",
					Type:        agents.String,
					Validation:  `^.+$`,
					MaxLength:   1024,
				},
				"environment": environment,
				"noop":        noop,
			},
			Output: outputs{
				"result": output(agents.String, "Result", "What Puppet printed", `""`), "changed": changed,
			},
			Aggregate: aggregates("summary", "changed"),
		}},
	}
}
