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

// TaskSchema returns the schema of the task agent on a node that has a folder of policies. Its tasks are
// in the folder modules beside that one, and then in modulePath.
func TaskSchema(policyDir string, modulePath ...string) (agents.Schema, error) {
	for _, dir := range modulePath {
		if _, err := os.Stat(dir); err != nil {
			return agents.Schema{}, err
		}
	}
	beside := filepath.Join(policyDir, "..", config.ModulesPart)
	modules := puppettask.Load(append([]string{beside}, modulePath...), puppettask.Options{})
	return puppettask.Schema(modules.Tasks...), errors.Join(modules.Problems...)
}

// isUnknowableTask reports whether an action is a task, although the schemas have no task at all.
func isUnknowableTask(schemas map[string]agents.Schema, agent, action string) bool {
	isTask := func(a agents.Action) bool { return taskname.Valid(a.Name) }
	return taskname.Is(agent, action) && !slices.ContainsFunc(schemas[agent].Actions, isTask)
}
