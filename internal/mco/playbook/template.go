package playbook

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/facts"
)

const (
	opening = "${{"
	closing = "}}"
)

// A source is the kind of thing that a reference names.
type source int

const (
	fromInput       source = iota // inputs.NAME[.PATH]
	fromRunID                     // run.id
	fromBatchNodes                // batch.nodes
	fromBatchNumber               // batch.number
	fromItem                      // item[.PATH]
	fromIdentity                  // node.identity
	fromOwnReply                  // steps.NAME.reply.PATH
	fromSharedReply               // steps.NAME.shared.PATH
	fromStepNodes                 // steps.NAME.nodes
)

// A reference is what stands between ${{ and }}.
type reference struct {
	source     source
	name, path string
	step       *step  // That name means, for the references to steps.
	text       string // As written, for messages.
	line       int
}

func (r reference) String() string { return opening + " " + r.text + " " + closing }

// perNode reports whether the value can differ from one target to the next.
func (r reference) perNode() bool { return r.source == fromIdentity || r.source == fromOwnReply }

func parseReference(text string, line int) (reference, error) {
	r := reference{text: strings.TrimSpace(text), line: line}
	head, rest, _ := strings.Cut(r.text, ".")
	switch {
	case r.text == "run.id":
		r.source = fromRunID
	case r.text == "batch.nodes":
		r.source = fromBatchNodes
	case r.text == "batch.number":
		r.source = fromBatchNumber
	case r.text == "node.identity":
		r.source = fromIdentity
	case head == "item":
		r.source, r.path = fromItem, rest
	case head == "inputs" && rest != "":
		r.name, r.path, _ = strings.Cut(rest, ".")
	case head == "steps":
		var part string
		r.name, rest, _ = strings.Cut(rest, ".")
		switch part, r.path, _ = strings.Cut(rest, "."); {
		case part == "nodes" && r.path == "":
			r.source = fromStepNodes
		case part == "reply" && r.path != "":
			r.source = fromOwnReply
		case part == "shared" && r.path != "":
			r.source = fromSharedReply
		default:
			return r, errors.New("after steps.NAME comes reply.FIELD, shared.FIELD or nodes")
		}
	default:
		return r, errors.New("a reference is inputs.NAME, steps.NAME.*, node.identity, batch.nodes, batch.number, item or run.id")
	}
	return r, nil
}

// A resolver gives the values of references. What it returns is never searched
// for further references.
type resolver func(reference) (facts.Value, error)

// A template is text with references. literals has one more item than
// references, and they alternate.
type template struct {
	literals   []string
	references []reference
	line       int
}

// parseTemplate reads text in which $${{ stands for a literal ${{.
func parseTemplate(text string, line int) (template, error) {
	t := template{line: line}
	var literal strings.Builder
	for {
		before, after, found := strings.Cut(text, opening)
		if found && strings.HasSuffix(before, "$") {
			literal.WriteString(before + opening[1:])
			text = after
			continue
		}
		literal.WriteString(before)
		t.literals = append(t.literals, literal.String())
		literal.Reset()
		if !found {
			return t, nil
		}
		inside, rest, closed := strings.Cut(after, closing)
		if !closed {
			return t, errors.New("${{ has no closing }}; write $${{ for the text itself")
		}
		r, err := parseReference(inside, line)
		if err != nil {
			return t, fmt.Errorf("%.80s: %w", r, err)
		}
		t.references, text = append(t.references, r), rest
	}
}

// whole returns the reference that is all of the template, if there is one.
func (t template) whole() (reference, bool) {
	if len(t.references) == 1 && t.literals[0] == "" && t.literals[1] == "" {
		return t.references[0], true
	}
	return reference{}, false
}

// join fills in the references, each a scalar whose text goes through wrap.
func (t template) join(resolve resolver, wrap func(string) (string, error)) (string, error) {
	var b strings.Builder
	for i, r := range t.references {
		value, err := resolve(r)
		if err != nil {
			return "", err
		}
		switch value.Kind() {
		case facts.List, facts.Map:
			return "", fmt.Errorf("%s is a list or a map, and one value is needed here", r)
		case facts.Null:
			return "", fmt.Errorf("%s has no value", r)
		}
		text, err := wrap(value.String())
		if err != nil {
			return "", fmt.Errorf("%s %w", r, err)
		}
		b.WriteString(t.literals[i] + text)
	}
	return b.String() + t.literals[len(t.references)], nil
}

func (t template) text(resolve resolver) (string, error) { return t.join(resolve, asText) }

// texts is text, except that a lone reference to a list gives its items.
func (t template) texts(resolve resolver) ([]string, error) {
	if r, ok := t.whole(); ok {
		if value, err := resolve(r); err == nil && value.Kind() == facts.List {
			var all []string
			for _, item := range value.All() {
				all = append(all, item.String())
			}
			return all, nil
		}
	}
	text, err := t.text(resolve)
	return []string{text}, err
}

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
