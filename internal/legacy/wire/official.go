package wire

import (
	"encoding/base64"

	"example.org/muster/agents"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/wire/protocol"
)

// asOfficialAgent returns a standard agent's outputs as the MCollective plugin of the same
// name gives them, because Ruby's commands and scripts rely on that. It may change a's status.
//
// Symbols are text to Muster's clients, so every caller gets them. Whatever else differs
// is only for a caller that is known to be Ruby's.
func (a *Answer) asOfficialAgent(to Call, outputs plain.Hash) plain.Hash {
	action := to.Agent + " " + to.Action
	for i, p := range outputs {
		name, _ := plain.Text(p.Key)
		outputs[i].Value = withRubysTypes(to.Agent, to.Action, name, p.Value)
	}
	if !to.FromRuby {
		return outputs
	}
	switch action {
	case "filemgr status":
		restoreTimes(outputs)
	case "process list":
		replaceEach(outputs.Get("pslist"), asRubysProcess)
	case "shell status":
		restoreBytes(outputs)
		// Ruby's command stops reading once a job has stopped.
		if outputs.Get("more") == plain.Bool(true) {
			outputs.Set("status", plain.Symbol("running"))
		}
	case "shell run":
		restoreBytes(outputs)
	}
	if a.Status == agents.Failed && isOnlyInOutputs(action, outputs) {
		a.Outcome, a.Status, a.Message = protocol.OK, agents.OK, ""
		if action == "shell run" {
			outputs.Set("success", plain.Bool(outputs.Get("timed_out") != plain.Bool(true)))
		}
	}
	return outputs
}

// isOnlyInOutputs reports whether a failure is one that the official agent reports in its
// outputs, with the status OK.
func isOnlyInOutputs(action string, outputs plain.Hash) bool {
	switch action {
	case "shell run":
		_, hasExited := plain.Integer(outputs.Get("exitcode"))
		return hasExited && outputs.Get("signal") == plain.String("") || outputs.Get("timed_out") == plain.Bool(true)
	case "nettest connect":
		status, _ := plain.Text(outputs.Get("connect_status"))
		return status != "" && status != "Name Not Resolved"
	case "nrpe runallcommands":
		commands, _ := outputs.Get("commands").(plain.Hash)
		return len(commands) > 0
	}
	return false
}

func withRubysTypes(agent, action, output string, v plain.Value) plain.Value {
	if agent == "package" && output == "outdated_packages" {
		return symbolizeEach(v)
	}
	switch agent + " " + action + " " + output {
	case "rpcutil get_fact value":
		return factAsText(v)
	case "rpcutil get_facts values":
		return replaceEach(v, factAsText)
	case "rpcutil inventory facts":
		return FactsAsText(v)
	case "rpcutil daemon_stats times":
		return symbolize(v)
	case "rpcutil agent_inventory agents", "nrpe runallcommands commands", "process list pslist":
		return symbolizeEach(v)
	case "shell status status":
		return asSymbol(v)
	case "shell list jobs":
		return replaceEach(symbolizeEach(v), func(item plain.Value) plain.Value {
			job, _ := item.(plain.Hash)
			job.Set("status", asSymbol(job.Get("status")))
			return item
		})
	}
	return v
}

// asRubysProcess repeats each field under a string. MCollective's process command reads
// symbols, and Choria's reads strings. Both take rss to be in KiB.
func asRubysProcess(v plain.Value) plain.Value {
	process, ok := v.(plain.Hash)
	if !ok {
		return v
	}
	if size, ok := plain.Integer(process.Get("rss")); ok {
		process.Set("rss", plain.Int(size>>10))
	}
	for _, p := range process {
		name, _ := plain.Text(p.Key)
		process = append(process, plain.Entry(name, p.Value))
	}
	return process
}

// restoreTimes replaces the text of a file's times with times.
func restoreTimes(outputs plain.Hash) {
	const year10000 = 253402300800
	for _, name := range []string{"mtime", "ctime", "atime"} {
		if seconds, _ := plain.Integer(outputs.Get(name + "_seconds")); 0 < seconds && seconds < year10000 {
			outputs.Set(name, plain.Time{UnixMicro: seconds * 1e6})
		}
	}
}

// restoreBytes replaces a command's output that is not UTF-8 with its exact bytes.
func restoreBytes(outputs plain.Hash) {
	for _, stream := range []string{"stdout", "stderr"} {
		encoded, _ := plain.Text(outputs.Get(stream + "_base64"))
		if exact, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(exact) > 0 {
			outputs.Set(stream, plain.String(exact))
			outputs.Set(stream+"_base64", nil)
		}
	}
}

// factAsText leaves a missing fact nil.
func factAsText(v plain.Value) plain.Value {
	if v == nil {
		return nil
	}
	return FactsAsText(v)
}

func asSymbol(v plain.Value) plain.Value {
	if text, ok := v.(plain.String); ok {
		return plain.Symbol(text)
	}
	return v
}

func symbolize(v plain.Value) plain.Value {
	if h, ok := v.(plain.Hash); ok {
		return h.Symbolize()
	}
	return v
}

func symbolizeEach(v plain.Value) plain.Value { return replaceEach(v, symbolize) }

// replaceEach replaces the items of a list, or the values of a hash, in place.
func replaceEach(v plain.Value, replace func(plain.Value) plain.Value) plain.Value {
	switch v := v.(type) {
	case plain.Array:
		for i, item := range v {
			v[i] = replace(item)
		}
	case plain.Hash:
		for i, p := range v {
			v[i].Value = replace(p.Value)
		}
	}
	return v
}
