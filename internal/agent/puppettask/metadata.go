package puppettask

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// metadata is a task's JSON file. Other keys are ignored, as in Bolt.
type metadata struct {
	Description     string                     `json:"description"`
	Private         bool                       `json:"private"`
	SupportsNoop    bool                       `json:"supports_noop"`
	Remote          bool                       `json:"remote"`
	InputMethod     InputMethod                `json:"input_method"`
	Files           []string                   `json:"files"`
	Parameters      map[string]json.RawMessage `json:"parameters"`
	Implementations []implementationMetadata   `json:"implementations"`
}

type parameterMetadata struct {
	Description string          `json:"description"`
	Type        string          `json:"type"`
	Sensitive   bool            `json:"sensitive"`
	Default     json.RawMessage `json:"default"`
}

type implementationMetadata struct {
	Name         string      `json:"name"`
	Requirements []string    `json:"requirements"`
	InputMethod  InputMethod `json:"input_method"`
	Files        []string    `json:"files"`
	Remote       *bool       `json:"remote"`
}

// describe fills in a task from its metadata. programs holds the other files that have its name.
func (l *loader) describe(t *Task, programs []string) error {
	var m metadata
	var err error
	if path.Ext(t.Path) == ".json" {
		err = decode(t.Metadata, &m, "parameters", "implementations")
		t.unreadable = err != nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(t.Metadata[:max(0, syntax.Offset-1)], []byte("\n"))
		return fmt.Errorf("%s:%d: it is not valid JSON: %w", t.Path, line, err)
	}
	t.Description, t.Private, t.SupportsNoop = m.Description, m.Private, m.SupportsNoop
	for _, written := range m.Implementations {
		t.listed = append(t.listed, written.Name)
	}
	err = cmp.Or(err, l.readParameters(t, m.Parameters))
	if err == nil {
		err = l.readImplementations(t, m, programs)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.Path, err)
	}
	return nil
}

// decode reads a JSON object. It refuses a key that looks like a misspelling of one that guards something.
func decode(text []byte, into any, guards ...string) error {
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kinds := map[reflect.Kind]string{
			reflect.Bool: "true or false", reflect.String: "a string", reflect.Slice: "an array",
		}
		return fmt.Errorf("%s must be %s", cmp.Or(wrong.Field, "it"), cmp.Or(kinds[wrong.Type.Kind()], "an object"))
	}
	var keys map[string]json.RawMessage
	if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		search := suggest.NewSearch(key)
		for _, guard := range guards {
			search.Offer(guard, guard)
		}
		if meant := search.Best(); meant != "" && keys[meant] == nil {
			return fmt.Errorf("unknown key %.64q; did you mean %q?", key, meant)
		}
	}
	return err
}

// readParameters returns the first error, but reads on, because a broken task's implementations can
// still be run. For them, a parameter that cannot be read counts as sensitive.
func (l *loader) readParameters(t *Task, declared map[string]json.RawMessage) (first error) {
	if declared != nil {
		t.Parameters, t.marked = map[string]Parameter{}, map[string]Parameter{}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		// Some tasks declare a metaparameter, such as _task. Only the runner may set one.
		if strings.HasPrefix(name, "_") {
			continue
		}
		p, err := l.readParameter(declared[name])
		if !taskname.ValidPart(name) {
			err = errors.New("a name has only lower-case letters, digits and _, and starts with a letter")
		}
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("the parameter %.64q: %w", name, err))
			p, _ = l.readParameter([]byte(`{"sensitive": true}`)) // That is valid.
		} else {
			t.Parameters[name] = p
		}
		if p.Sensitive && taskname.ValidPart(name) {
			t.marked[name] = p
		}
	}
	return first
}

func (l *loader) readParameter(text json.RawMessage) (p Parameter, err error) {
	var m parameterMetadata
	if err := decode(text, &m, "sensitive"); err != nil {
		return p, err
	}
	p.Description, p.WrittenType = m.Description, cmp.Or(m.Type, "Any")
	p.Type, err = puppettype.Parse(p.WrittenType, l.alias)
	if err != nil {
		return p, fmt.Errorf("its type: %w", err)
	}
	p.Sensitive = m.Sensitive || p.Type.Sensitive()
	if m.Default == nil || string(m.Default) == "null" {
		return p, nil
	}
	if !p.Type.Accepts(m.Default) {
		return p, fmt.Errorf("its default is not of the type %.200s", p.WrittenType)
	}
	p.Default, err = p.Type.Convert(m.Default)
	return p, err
}

func (l *loader) readImplementations(t *Task, m metadata, programs []string) error {
	switch {
	case len(m.Implementations) > 0:
	case len(programs) == 0:
		return errors.New("it lists no implementations, and no program beside it has its name")
	case len(programs) > 1:
		return fmt.Errorf("the task has several programs (%s), so its metadata must list implementations",
			strings.Join(programs, ", "))
	default:
		m.Implementations = []implementationMetadata{{Name: programs[0]}}
	}
	module, _ := taskname.Split(t.Name)
	for _, written := range m.Implementations {
		if written.Name == "" || strings.Contains(written.Name, "/") {
			return errors.New("an implementation's name must be that of a file in the same folder")
		}
		usual := Both
		if strings.EqualFold(path.Ext(written.Name), ".ps1") {
			usual = PowerShell
		}
		i := Implementation{
			Program: module + "/tasks/" + written.Name, Requirements: written.Requirements,
			InputMethod: cmp.Or(written.InputMethod, m.InputMethod, usual), Remote: *cmp.Or(written.Remote, &m.Remote),
			Shared: slices.Concat(written.Files, m.Files),
		}
		if !slices.Contains([]InputMethod{Stdin, Environment, Both, PowerShell}, i.InputMethod) {
			return fmt.Errorf("input_method must be stdin, environment, both or powershell, and not %.64q", i.InputMethod)
		}
		for _, name := range append([]string{i.Program}, i.Shared...) {
			if err := l.checkFile(name); err != nil {
				return err
			}
		}
		t.Implementations = append(t.Implementations, i)
	}
	return nil
}
