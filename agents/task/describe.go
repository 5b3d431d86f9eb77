package task

import (
	"context"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

type listInputs struct {
	Private bool `json:"private"`
}

func (a *agent) list(_ context.Context, _ *agents.Request, in listInputs) (*puppettask.Listing, error) {
	listing := &puppettask.Listing{Tasks: []puppettask.Summary{}}
	for _, t := range a.modules.Tasks {
		if in.Private || !t.Private {
			listing.Tasks = append(listing.Tasks, a.details(t).Summary)
		}
	}
	return listing, nil
}

type showInputs struct {
	Task string `json:"task"`
}

func (a *agent) show(_ context.Context, _ *agents.Request, in showInputs) (*puppettask.Details, error) {
	name := taskname.Full(in.Task)
	if t := a.modules.Find(name); t != nil {
		return a.details(t), nil
	}
	var names []string
	for _, t := range a.modules.Tasks {
		names = append(names, t.Name)
	}
	return nil, agents.Errorf(agents.InvalidInput, "there is no task %q%s", name, suggest.Hint(name, names))
}

func (a *agent) details(t *puppettask.Task) *puppettask.Details {
	d := &puppettask.Details{
		Summary:      puppettask.Summary{Name: t.Name, Description: t.Description, Private: t.Private},
		SupportsNoop: t.SupportsNoop,
	}
	chosen, err := a.platform.choose(t)
	if err != nil {
		d.Error = err.Error()
	}
	d.Program, d.InputMethod, d.Files = chosen.Program, chosen.InputMethod, append([]string{}, chosen.Shared...)
	if t.Parameters != nil {
		d.Parameters = map[string]puppettask.ParameterDetails{}
	}
	inputs := t.Action().Input
	for name, p := range t.Parameters {
		d.Parameters[name] = puppettask.ParameterDetails{
			Type: p.WrittenType, Description: p.Description, Optional: p.Optional(), Sensitive: p.Sensitive,
			Default: inputs[taskname.InputName(name)].Default,
		}
	}
	return d
}
