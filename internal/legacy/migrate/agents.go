package migrate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

// isStandardAgent reports whether a node loads a compiled-in agent of this name. cfg may be nil.
func isStandardAgent(name string, cfg *config.Config) bool {
	isListed := cfg == nil || !cfg.IsSet(config.Agents) || slices.Contains(config.Agents.Get(cfg), name)
	return catalog.Actions()[name] != nil && isListed
}

// checkAgents says whether each agent in a folder will run. roots are the libdirs' mcollective folders.
func (m *migration) checkAgents(dir string, roots []string, cfg *config.Config) {
	for _, path := range list(dir, ".rb") {
		actions, hasDDL := rubyActions(stem(path), roots)
		switch {
		case !m.reportUnlessItLoads(path, actions, cfg):
		case !hasDDL:
			m.decide(path, 0, "this agent has no %s.ddl, and only Ruby agents with one run under Muster", stem(path))
		default:
			m.note(path, 0, "this agent runs in a child process, so keep Ruby and the MCollective library installed")
		}
	}
	entries, _ := os.ReadDir(dir) // A libdir need not have agents.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if filepath.Ext(path) != ".json" {
			path = filepath.Join(path, entry.Name()+".json")
		}
		if actions, isExternal := externalActions(path); isExternal && m.reportUnlessItLoads(path, actions, cfg) {
			m.note(path, 0, "this external agent runs unchanged")
		}
	}
}

// reportUnlessItLoads reports whether a node would load the agent, and if not adds the reason.
func (m *migration) reportUnlessItLoads(path string, actions []string, cfg *config.Config) (loads bool) {
	switch name := stem(path); {
	case name == "rpcutil" || name == "discovery":
	case cfg != nil && !strings.Contains(name, ".") && !config.ActivateAgent(name).Get(cfg):
		m.note(path, 0, "this agent stays off, as its activate_agent setting or activate_agents says")
	case isStandardAgent(name, cfg):
		lacks := ""
		missing := slices.DeleteFunc(actions, func(a string) bool { return slices.Contains(catalog.Actions()[name], a) })
		if len(missing) > 0 {
			lacks = ", and has no action " + strings.Join(missing, ", ")
		}
		m.decide(path, 0, "this agent does not run where Muster's own %[1]s agent is active, which takes its place under "+
			"the same policy%[2]s; to keep this one, set `agents` to a list without %[1]s", name, lacks)
	case name == "bolt_tasks" || name == "choria_util":
		m.decide(path, 0, "this agent is part of Choria and depends on its libraries; turn it off with "+
			"plugin.%s.activate_agent = 0", name)
	default:
		return true
	}
	return false
}

// rubyActions finds the actions in an agent's DDL without running it, so it misses computed names.
func rubyActions(name string, roots []string) (actions []string, hasDDL bool) {
	declaration := regexp.MustCompile(`(?m)^\s*action[\s(]+["':](\w+)`)
	for _, root := range slices.Backward(roots) {
		path := filepath.Join(root, "agent", name+".ddl")
		if !textfile.Stat(path).Exists() {
			continue
		}
		text, _ := textfile.Read(path) // The actions only add detail to a finding.
		for _, match := range declaration.FindAllStringSubmatch(string(text), -1) {
			actions = append(actions, match[1])
		}
		return actions, true
	}
	return nil, false
}

func externalActions(path string) (actions []string, isExternal bool) {
	var schema struct {
		Metadata struct{ Provider string }
		Actions  []struct{ Action string }
	}
	text, err := textfile.Read(path)
	if err != nil || json.Unmarshal(text, &schema) != nil {
		return nil, false
	}
	for _, a := range schema.Actions {
		actions = append(actions, a.Action)
	}
	return actions, strings.EqualFold(schema.Metadata.Provider, "external")
}
