package puppettask

import (
	"encoding/json"
	"fmt"
	"strconv"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/base/taskname"
)

// DefaultTimeout is how many seconds a task may run, unless its caller says otherwise.
const DefaultTimeout = 600

// Schema describes the task agent of a node that has these tasks.
func Schema(tasks ...*Task) agents.Schema {
	schema := agents.Schema{
		Metadata: ddl.Metadata(taskname.Agent,
			"Runs Puppet and Bolt tasks, each as a further action named MODULE::TASK", DefaultTimeout),
		Actions: []agents.Action{
			{
				Name: "list", Description: "List the tasks", Display: "always", ReadOnly: true, Timeout: 30,
				Input: map[string]agents.Input{
					"private": ddl.Incidental(agents.Boolean, "Private", "Also list the private tasks"),
				},
				Output: map[string]agents.Output{
					"tasks": ddl.Output(agents.Array, "Tasks",
						"For each task: name, description, private, and error if it cannot run on this node"),
				},
			},
			{
				Name: "show", Description: "Describe a task", Display: "always", ReadOnly: true, Timeout: 30,
				Input: map[string]agents.Input{
					"task": {Type: agents.String, Prompt: "Task", Description: "The task's name", MaxLength: 255},
				},
				Output: map[string]agents.Output{
					"name":        ddl.Output(agents.String, "Name", "MODULE::TASK"),
					"description": ddl.Output(agents.String, "Description", "What the task does"),
					"private":     ddl.Output(agents.Boolean, "Private", "Whether list leaves it out"),
					"parameters": ddl.Output(agents.Hash, "Parameters",
						"By name: type, description, optional, sensitive and default; null if the task takes any"),
					"supports_noop": ddl.Output(agents.Boolean, "Supports Noop", "Whether it has the input noop"),
					"program":       ddl.Output(agents.String, "Program", "The implementation that this node runs"),
					"input_method":  ddl.Output(agents.String, "Input Method", "How that program gets its parameters"),
					"files":         ddl.Output(agents.Array, "Files", "The shared files that it gets"),
					"error":         ddl.Output(agents.String, "Error", "Why it cannot run on this node"),
				},
			},
		},
	}
	for _, t := range tasks {
		schema.Actions = append(schema.Actions, t.Action())
	}
	return schema
}

// Action describes a task as an action. That of a broken task takes no call.
func (t *Task) Action() agents.Action {
	a := agents.Action{Name: t.Name, Description: shortened(t.Description), Display: "always", Hidden: t.Private}
	if t.Err != nil {
		a.Broken = fmt.Sprintf("%.1000s", t.Err)
		return a
	}
	a.Implements = t.Implements
	timeout := ddl.Optional(agents.Float, "Timeout", "Seconds after which the task is ended")
	timeout.Default = json.RawMessage(strconv.Itoa(DefaultTimeout))
	a.Input, a.TimeoutInput = map[string]agents.Input{taskname.TimeoutInput: timeout}, taskname.TimeoutInput
	a.OpenInputs = t.Parameters == nil
	if t.SupportsNoop {
		a.Input[taskname.NoopInput] = ddl.Optional(agents.Boolean, "No-op", "Ask the task to change nothing")
	}
	for name, p := range t.Parameters {
		a.Input[taskname.InputName(name)] = p.input(name)
	}
	for name, p := range t.Inherited {
		in := p.input(name)
		in.Optional = true
		a.Input[taskname.InputName(name)] = in
	}
	a.Output = map[string]agents.Output{
		"result":   ddl.Output(agents.Hash, "Result", "The task's JSON object, or its text as _output"),
		"exitcode": ddl.Output(agents.Integer, "Exit Code", "The exit status"),
		"stderr":   ddl.Output(agents.String, "Stderr", "Standard error"),
	}
	return a
}

// input leaves out a sensitive default, because every caller can read a schema.
func (p Parameter) input(name string) agents.Input {
	types := map[puppettype.Kind]agents.Type{
		puppettype.Text: agents.String, puppettype.Boolean: agents.Boolean, puppettype.Integer: agents.Integer,
		puppettype.Number: agents.Number, puppettype.Array: agents.Array, puppettype.Hash: agents.Hash,
	}
	in := agents.Input{
		Prompt: name, Description: shortened(p.Description), Type: types[p.Type.Kind()], PuppetType: p.Type.String(),
		Optional: p.Optional(), Sensitive: p.Sensitive, List: p.Type.Choices(),
	}
	if in.List != nil {
		in.Type = agents.List
	}
	if !p.Sensitive {
		in.Default = p.Default
	}
	return in
}

// shortened keeps a schema small. The action show has the whole description.
func shortened(description string) string { return fmt.Sprintf("%.300s", description) }
