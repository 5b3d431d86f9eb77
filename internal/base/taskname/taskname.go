// Package taskname holds the rules for the names of Puppet tasks and their inputs. A task is an
// action of the agent task, under its full name: MODULE::TASK.
package taskname

import "strings"

const (
	// Agent is the agent that runs tasks.
	Agent = "task"
	// Init is the task that a module's name alone stands for.
	Init = "init"

	separator = "::"
)

// ValidPart reports whether s can name a module, a task within its module, or a parameter.
func ValidPart(s string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return s != "" && strings.IndexByte(letters, s[0]) >= 0 && strings.Trim(s, letters+"0123456789_") == ""
}

// Valid reports whether s is a task's full name.
func Valid(s string) bool {
	module, task := Split(s)
	return ValidPart(module) && ValidPart(task)
}

// Is reports whether an agent's action is a task.
func Is(agent, action string) bool { return agent == Agent && Valid(action) }

// Join returns a task's full name.
func Join(module, task string) string { return module + separator + task }

// Split is the reverse of Join. task is empty if the name has only one part.
func Split(name string) (module, task string) {
	module, task, _ = strings.Cut(name, separator)
	return module, task
}

// Full turns a module's name into that of its init task, and leaves any other text alone.
func Full(name string) string {
	if ValidPart(name) {
		return Join(name, Init)
	}
	return name
}

// Action returns the action of the task agent that a word stands for. That is the task's full name,
// unless the word is one of the agent's own actions.
func Action(word string) string {
	if word == "list" || word == "show" {
		return word
	}
	return Full(word)
}

// Beside a task's parameters, its action has these inputs, which mean what they do in other agents.
const (
	NoopInput    = "noop"
	TimeoutInput = "timeout"
)

// InputName returns the input that holds a parameter. It has the parameter's name, unless that is taken.
func InputName(parameter string) string {
	if parameter == NoopInput || parameter == TimeoutInput {
		return "PT_" + parameter
	}
	return parameter
}

// ParameterName is the reverse of [InputName].
func ParameterName(input string) string {
	for _, parameter := range []string{NoopInput, TimeoutInput} {
		if input == InputName(parameter) {
			return parameter
		}
	}
	return input
}
