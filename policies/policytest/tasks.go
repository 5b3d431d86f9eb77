package policytest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/config"
)

// AddTasks adds to schemas the tasks of a node that has a folder of policies. They are in the folder
// modules beside that one, and then in modulePath. If there is none, an agent of the site's own may be named task.
func AddTasks(schemas map[string]agents.Schema, policyDir string, modulePath ...string) error {
	for _, dir := range modulePath {
		if _, err := os.Stat(dir); err != nil {
			return err
		}
	}
	beside := filepath.Join(policyDir, "..", config.ModulesPart)
	modules := puppettask.Load(append([]string{beside}, modulePath...), puppettask.Options{})
	if len(modules.Tasks) > 0 {
		schemas[taskname.Agent] = puppettask.Schema(modules.Tasks...)
	}
	return errors.Join(modules.Problems...)
}

// isUnknowableTask reports whether an action is a task, although the schemas have no task at all.
func isUnknowableTask(schemas map[string]agents.Schema, agent, action string) bool {
	isTask := func(a agents.Action) bool { return taskname.Valid(a.Name) }
	return taskname.Is(agent, action) && !slices.ContainsFunc(schemas[agent].Actions, isTask)
}

// fullAction takes a word that is not an action of the task agent for the name of a module.
func fullAction(schemas map[string]agents.Schema, agent, action string) string {
	isNamed := func(a agents.Action) bool { return a.Name == action }
	if agent != taskname.Agent || slices.ContainsFunc(schemas[agent].Actions, isNamed) {
		return action
	}
	return taskname.Full(action)
}
