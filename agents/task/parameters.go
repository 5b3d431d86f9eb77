package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/base/taskname"
)

// maxVariable is Linux's limit on one environment variable, with its name.
const maxVariable = 128<<10 - 1

// parameters are what a task is given, by name. None is null, which for a task is the same as absent.
type parameters map[string]json.RawMessage

// readParameters returns a request's parameters, and the values that must not leave the node.
func readParameters(t *puppettask.Task, req *agents.Request) (params parameters, hidden [][]byte, err error) {
	for _, input := range slices.Sorted(maps.Keys(req.Secrets)) {
		if !utf8.Valid(req.Secrets[input]) {
			return nil, nil, agents.Errorf(agents.InvalidInput, "the secret for %q is not UTF-8 text", input)
		}
		hidden = mask.AppendScalars(append(hidden, req.Secrets[input]), req.Inputs[input])
	}
	params = parameters{}
	for input, value := range req.Inputs {
		name := taskname.ParameterName(input)
		if !taskname.ValidPart(name) {
			return nil, nil, agents.Errorf(agents.InvalidInput,
				"%.64q cannot name a parameter: use lower-case letters, digits and _, and start with a letter", name)
		}
		if input != taskname.NoopInput && input != taskname.TimeoutInput && string(value) != "null" {
			params[name] = value
		}
	}
	for name, declared := range t.Parameters {
		if params[name] == nil && declared.Default != nil {
			params[name] = declared.Default
		}
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		declared := cmp.Or(t.Parameters[name].Type, t.Inherited[name].Type)
		if declared == nil {
			continue
		}
		// A hash that was given key by key has not been checked as a whole. Its values are not converted
		// here, because the task would then get other values than those that the policy has tested.
		params[name], err = declared.Convert(params[name])
		if err != nil {
			return nil, nil, agents.Errorf(agents.InvalidInput, "input %q %v%s", name, err, keyHint(name, declared))
		}
		if t.Parameters[name].Sensitive || t.Inherited[name].Sensitive {
			hidden = mask.AppendScalars(hidden, params[name])
		}
	}
	return params, hidden, nil
}

// keyHint ends the message for a hash that does not have its type.
func keyHint(name string, declared *puppettype.Type) string {
	if declared.Kind() != puppettype.Hash {
		return ""
	}
	return fmt.Sprintf(`; %[1]s.KEY=VALUE gives only text, so for other values write '%[1]s={"KEY": 1}'`, name)
}

// environment returns the parameters as PT_ variables. A string is plain, and any other value is JSON.
func (params parameters) environment() ([]string, error) {
	var variables []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		var text string
		if json.Unmarshal(params[name], &text) != nil {
			text = string(params[name])
		}
		variable := "PT_" + name + "=" + text
		if len(variable) > maxVariable || strings.Contains(text, "\x00") {
			return nil, fmt.Errorf("the parameter %q has a NUL or is past 128 KiB, so it cannot be an environment "+
				"variable; the task needs the input method stdin", name)
		}
		variables = append(variables, variable)
	}
	return variables, nil
}
