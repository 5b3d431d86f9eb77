// Package catalog lists the standard agents' actions, inputs and data functions, for
// programs that do not link those agents. Tests compare it with the agents.
package catalog

import "strings"

// Actions returns the actions of each standard agent.
func Actions() map[string][]string {
	return split(map[string]string{
		"audit":    "read_log",
		"bundle":   "confirm get install status",
		"data":     "explain get",
		"filemgr":  "get put remove status touch",
		"firewall": "add list remove",
		"iptables": "block isblocked listblocked unblock",
		"nettest":  "connect ping",
		"nrpe":     "runallcommands runcommand",
		"package": "apt_checkupdates apt_update checkupdates count install md5 purge refresh search status " +
			"uninstall update upgrade yum_checkupdates yum_clean",
		"process": "list",
		"puppet":  "disable enable last_run_summary resource runonce status",
		"rpcutil": "agent_inventory collective_info daemon_stats get_config_item get_data get_fact get_facts " +
			"inventory ping",
		"service": "disable enable reload restart start status stop",
		"shell":   "kill list run start status",
		"system":  "disk reboot status",
		"task":    "list show",
	})
}

// Functions returns the fields of each standard data function but fact, which the filter
// language checks itself.
func Functions() map[string][]string {
	return split(map[string]string{
		"agent":      "agent name description author license version url timeout provider",
		"collective": "member",
		"data":       "exists value",
		"disk":       "mount device type size used available used_percent inodes_used_percent",
		"fstat": "name output present type mode size uid gid md5 mtime ctime atime " +
			"mtime_seconds ctime_seconds atime_seconds mtime_age ctime_age atime_age",
		"nettest": "connect connect_status connect_time",
		"nrpe":    "exitcode state",
		"package": "status status_order installed",
		"process": "exists count",
		"puppet":  "applying daemon_present disable_message enabled idling lastrun since_lastrun status",
		"resource": "changed_resources config_retrieval_time config_version corrected_resources failed " +
			"failed_resources lastrun managed out_of_sync_resources since_lastrun total_resources total_time",
		"service": "status enabled detail",
		"system": "uptime boot_id kernel load1 load5 load15 cpus memory_total memory_available " +
			"memory_used_percent reboot_required",
	})
}

func split(lists map[string]string) map[string][]string {
	words := make(map[string][]string, len(lists))
	for name, list := range lists {
		words[name] = strings.Fields(list)
	}
	return words
}
