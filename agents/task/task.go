// Package task is the agent that runs Puppet and Bolt tasks. Each task in the node's module path is an
// action named MODULE::TASK, whose inputs are the task's parameters. So policies, approvals, playbooks
// and the console treat a task as they do any other action.
package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
)

// maxSchema leaves room below the broker's limit on a schema, past which the node could not register.
const maxSchema = 1000 << 10

// Schema describes the agent's own actions. On a node it also has one for each task.
func Schema() agents.Schema { return puppettask.Schema() }

// Factory makes the agent. It is inactive on a node that has no task.
func Factory() agents.Factory {
	return agents.Factory{Name: taskname.Agent, New: newAgent}
}

type agent struct {
	modules  *puppettask.Modules
	platform platform
	stateDir string
}

func newAgent(_ context.Context, host agents.Host) (agents.Agent, error) {
	cfg, err := config.ForAgent(taskname.Agent, host.Settings)
	if err != nil {
		return nil, err
	}
	a := &agent{platform: newPlatform(cfg, host.Watch), stateDir: host.StateDir}
	a.modules, err = loadModules(host, append([]string{host.ModulesDir}, config.TaskModulePath.Get(cfg)...))
	if err != nil {
		return nil, err
	}
	schema := puppettask.Schema(a.modules.Tasks...)
	encoded, err := json.Marshal(schema)
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxSchema {
		return nil, fmt.Errorf("describing its %d tasks takes more than 1000 KiB; remove some modules",
			len(a.modules.Tasks))
	}
	handlers := map[string]agents.Handler{"list": agents.Typed(a.list), "show": agents.Typed(a.show)}
	for _, t := range a.modules.Tasks {
		handlers[t.Name] = agents.Typed(a.run)
	}
	return agents.New(schema, handlers), nil
}

// loadModules reads the tasks. One that another account could change is broken, because that account
// could otherwise run anything as the daemon.
func loadModules(host agents.Host, modulePath []string) (*puppettask.Modules, error) {
	modulePath = slices.DeleteFunc(modulePath, func(dir string) bool { return dir == "" })
	for _, dir := range modulePath {
		if host.Watch != nil {
			host.Watch(dir)
		}
		if err := trustedfile.CheckOwners(dir); err != nil {
			return nil, err
		}
	}
	modules := puppettask.Load(modulePath, puppettask.Options{Trust: trustedfile.Check, Watch: host.Watch})
	if len(modules.Tasks) == 0 {
		// Nodes with the same reason are counted together, so it names no path.
		return nil, errors.Join(append(modules.Problems,
			errors.New("there is no task in the folder modules or in "+config.TaskModulePath.Name()))...)
	}
	for _, err := range modules.Errors() {
		host.Log.Warn().Err(err).Msg("A task cannot be used")
	}
	return modules, nil
}

func (a *agent) runsDir() string { return filepath.Join(a.stateDir, "runs") }
