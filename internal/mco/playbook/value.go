package playbook

import (
	"encoding/json"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/facts"
)

// A value is a YAML value with templates in it.
type value struct {
	line   int
	kind   yaml.Kind
	scalar template
	typed  json.RawMessage // Of a scalar that YAML reads as a number, a boolean or null.
	list   []value
	fields map[string]value
}

func (v value) visit(each func(reference)) {
	for _, r := range v.scalar.references {
		each(r)
	}
	for _, item := range v.list {
		item.visit(each)
	}
	for _, field := range v.fields {
		field.visit(each)
	}
}

// input returns v as an action's input. A scalar goes as text, so that only the
// input's declared type converts it: 0644 and 1.10 stay as they are written.
func (v value) input(resolve resolver) (json.RawMessage, error) {
	isContainer := v.kind != yaml.ScalarNode
	if r, ok := v.scalar.whole(); ok {
		whole, _ := resolve(r)
		isContainer = whole.Kind() == facts.List || whole.Kind() == facts.Map
	}
	if isContainer {
		return v.json(resolve)
	}
	text, err := v.scalar.text(resolve)
	return agents.Text(text), err
}

// json returns v with YAML's types. A lone reference keeps the type of its value.
func (v value) json(resolve resolver) (json.RawMessage, error) {
	var err error
	switch v.kind {
	case yaml.SequenceNode:
		list := make([]json.RawMessage, len(v.list))
		for i, item := range v.list {
			if list[i], err = item.json(resolve); err != nil {
				return nil, err
			}
		}
		return json.Marshal(list)
	case yaml.MappingNode:
		fields := make(map[string]json.RawMessage, len(v.fields))
		for name, field := range v.fields {
			if fields[name], err = field.json(resolve); err != nil {
				return nil, err
			}
		}
		return json.Marshal(fields)
	}
	if v.typed != nil {
		return v.typed, nil
	}
	if r, ok := v.scalar.whole(); ok {
		whole, err := resolve(r)
		if err != nil {
			return nil, err
		}
		return whole.MarshalJSON()
	}
	text, err := v.scalar.text(resolve)
	return agents.Text(text), err
}
