package external

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"example.org/muster/agents"
)

// The templates of a new agent's program. Their data is a Skeleton.
var (
	//go:embed skeleton.py.tmpl
	pythonTemplate string
	//go:embed skeleton.sh.tmpl
	shellTemplate string
)

// A Skeleton describes the new agent that [WriteSkeleton] generates.
type Skeleton struct {
	Name string
	// Actions each take a message and return it.
	Actions []string
	// Language is python or shell.
	Language string
}

// WriteSkeleton puts the agent where a node with that libdir finds it, and returns the
// paths of the program and its description. It replaces no file.
func WriteSkeleton(libdir string, a Skeleton) (program, description string, err error) {
	source, err := a.source()
	if err != nil {
		return "", "", err
	}
	ddl, err := json.MarshalIndent(a.schema(), "", "  ")
	if err != nil {
		return "", "", err
	}
	program = filepath.Join(libdir, "mcollective", "agent", a.Name)
	description = program + ".json"
	if err := os.MkdirAll(filepath.Dir(program), 0o755); err != nil {
		return "", "", err
	}
	if err := create(program, source, 0o755); err != nil {
		return "", "", err
	}
	if err := create(description, string(ddl)+"\n", 0o644); err != nil {
		return "", "", errors.Join(err, os.Remove(program))
	}
	return program, description, nil
}

func create(path, content string, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already", path)
	}
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	return errors.Join(err, f.Close())
}

func (a Skeleton) source() (string, error) {
	text, ok := map[string]string{"python": pythonTemplate, "shell": shellTemplate}[a.Language]
	if !ok {
		return "", fmt.Errorf("the language must be python or shell, not %q", a.Language)
	}
	if err := CheckName(a.Name); err != nil {
		return "", err
	}
	for i, action := range a.Actions {
		switch {
		case action == "" || strings.Trim(action, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			return "", fmt.Errorf("%q cannot name an action: use lower-case letters, digits and _", action)
		case slices.Index(a.Actions, action) < i:
			return "", fmt.Errorf("the action %s is named twice", action)
		}
	}
	program, err := template.New(a.Language).Parse(text)
	if err != nil {
		return "", err
	}
	var source strings.Builder
	err = program.Execute(&source, a)
	return source.String(), err
}

func (a Skeleton) schema() agents.Schema {
	schema := agents.Schema{Metadata: agents.Metadata{
		Name: a.Name, Description: "The " + a.Name + " agent", Version: "0.1.0", Timeout: 30, Provider: "external",
	}}
	for _, name := range a.Actions {
		schema.Actions = append(schema.Actions, agents.Action{
			Name: name, Description: "Returns its message", Display: "always",
			Input: map[string]agents.Input{"message": {
				Prompt: "Message", Description: "The text to return", Type: agents.String,
				Optional: true, Default: agents.Text("hello"), Validation: "^.*$", MaxLength: 1024,
			}},
			Output: map[string]agents.Output{
				"message": {DisplayAs: "Message", Description: "The text that was sent", Type: agents.String},
			},
		})
	}
	return schema
}
