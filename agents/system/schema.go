package system

import (
	"encoding/json"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
)

// Schema describes the agent.
func Schema() agents.Schema {
	return agents.Schema{
		Metadata: ddl.Metadata(name, "Reboots a host, and reports its uptime, load, memory and disks", 60),
		Actions:  []agents.Action{statusAction(), diskAction(), rebootAction()},
	}
}

func statusAction() agents.Action {
	load := func(period string) agents.Output {
		return ddl.Output(agents.Float, "Load ("+period+")", "The load average over "+period+"; Windows has none")
	}
	return agents.Action{
		Name: "status", Description: "Report uptime, load and memory, and whether a reboot is pending",
		Display: "always", ReadOnly: true, Input: map[string]agents.Input{},
		Output: map[string]agents.Output{
			"uptime":              ddl.Output(agents.Integer, "Uptime", "Seconds since the host booted"),
			"boot_id":             ddl.Output(agents.String, "Boot ID", "A value that changes at each boot"),
			"kernel":              ddl.Output(agents.String, "Kernel", "The release of the running kernel"),
			"load1":               load("1 minute"),
			"load5":               load("5 minutes"),
			"load15":              load("15 minutes"),
			"cpus":                ddl.Output(agents.Integer, "CPUs", "The processors that the daemon may use"),
			"memory_total":        ddl.Output(agents.Integer, "Memory", "Bytes of memory"),
			"memory_available":    ddl.Output(agents.Integer, "Available Memory", "Bytes that programs can still get"),
			"memory_used_percent": ddl.Output(agents.Float, "Memory Used", "The percentage that is not available"),
			"reboot_required": ddl.Output(agents.Boolean, "Reboot Required",
				"Whether an update needs a reboot; null if that cannot be found out"),
			"reboot_reasons": ddl.Output(agents.Array, "Reasons",
				"What needs the reboot, or why that cannot be found out"),
		},
		Aggregate: []agents.Aggregate{agents.Summarize("summary", "reboot_required")},
	}
}

func diskAction() agents.Action {
	return agents.Action{
		Name: "disk", Description: "Report the use of each local file system",
		Display: "always", ReadOnly: true, Timeout: 20,
		Input: map[string]agents.Input{
			"path": {
				Type: agents.String, Prompt: "Path", Optional: true, Path: true,
				Description: "Report only the file system that holds this absolute path",
			},
		},
		Output: map[string]agents.Output{
			"mounts": ddl.Output(agents.Array, "Mounts", "For each: mount, device, type, size, used and available "+
				"in bytes, used_percent and, where there are inodes, inodes_used_percent"),
			"max_used_percent": ddl.Output(agents.Float, "Fullest", "The highest used_percent among them"),
		},
	}
}

func rebootAction() agents.Action {
	timeout := ddl.Optional(agents.Number, "Timeout", "Seconds for the host to go down, boot and finish starting")
	timeout.Default = json.RawMessage("900")
	return ddl.Changing(agents.Action{
		Name: "reboot", Description: "Reboot the host, and answer once it has started again", TimeoutInput: "timeout",
		Input: map[string]agents.Input{
			"if_required": ddl.Optional(agents.Boolean, "If Required", "Reboot only if an update needs it"),
			"allow_degraded": ddl.Optional(agents.Boolean, "Allow Degraded",
				"Succeed even if systemd units have failed that had not before"),
			"timeout": timeout,
		},
		Output: map[string]agents.Output{
			"boot_id":        ddl.Output(agents.String, "Boot ID", "The host's boot id at the end"),
			"kernel":         ddl.Output(agents.String, "Kernel", "The release of the kernel that runs at the end"),
			"seconds":        ddl.Output(agents.Integer, "Seconds", "How long the reboot took"),
			"reboot_reasons": ddl.Output(agents.Array, "Reasons", "With if_required, what needed the reboot"),
			"failed_units":   ddl.Output(agents.Array, "Failed Units", "The systemd units that failed only after it"),
		},
	})
}
