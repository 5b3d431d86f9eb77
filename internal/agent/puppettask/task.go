// Package puppettask reads the tasks of Puppet modules, as Puppet's task specification lays them out,
// and describes them as actions. It runs nothing, so mco can use it too. Start with [Load].
package puppettask

import (
	"encoding/json"

	"example.org/muster/internal/base/puppettype"
)

// An InputMethod says how a task gets its parameters.
type InputMethod string

// The input methods.
const (
	Stdin       InputMethod = "stdin"
	Environment InputMethod = "environment"
	Both        InputMethod = "both"
	PowerShell  InputMethod = "powershell"
)

// A Task is one task of a module.
type Task struct {
	// Name is MODULE::TASK, also for an init task.
	Name string
	// Path is its metadata file or, if it has none, its program.
	Path string
	// Metadata is the content of its metadata file, or nil.
	Metadata []byte
	// Implements names the other tasks that list one of this task's files as an implementation. It is
	// empty for a task that has metadata and is not private, which is meant to be run by itself.
	Implements []string
	// listed holds the files that its metadata lists as implementations, even if it is broken.
	listed []string
	// marked holds the parameters that its metadata marks as sensitive, even if it is broken.
	marked map[string]Parameter
	// unreadable is true if its metadata could not be decoded, so that those two may be incomplete.
	unreadable bool
	// Err says why the task is broken, and names the file. The fields after it may then be incomplete.
	Err error

	Description           string
	Private, SupportsNoop bool
	// Parameters is nil if the task declares none, and so accepts any.
	Parameters map[string]Parameter
	// Inherited holds, for a task that accepts any parameter, those that are sensitive in the tasks that
	// list it as an implementation. They are optional here, and their defaults do not apply.
	Inherited       map[string]Parameter
	Implementations []Implementation
}

// A Parameter is one that a task declares.
type Parameter struct {
	Description string
	// WrittenType is the type as the metadata has it, with its aliases.
	WrittenType string
	Type        *puppettype.Type
	Sensitive   bool
	// Default is nil if there is none.
	Default json.RawMessage
}

// Optional reports whether a call may leave the parameter out.
func (p Parameter) Optional() bool { return p.Default != nil || p.Type.Optional() }

// An Implementation is one program of a task.
type Implementation struct {
	// Program has the form MODULE/tasks/FILE.
	Program      string
	Requirements []string
	InputMethod  InputMethod
	Remote       bool
	// Shared lists the files that it needs, as MODULE/FOLDER/PATH. A directory ends with a slash.
	Shared []string
}
