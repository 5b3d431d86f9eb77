package playbook

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
)

// A block is steps that stop at a failure, and steps that run after them whatever happened.
type block struct{ steps, always []*step }

// A step is an action, a pause, or a group of steps that goes batch by batch.
type step struct {
	name     string
	line     int
	nodes    *selection          // Nil in a group: the batch's nodes.
	settings map[string]template // What options.set reads.
	cleanup  bool                // It is under the always of its own block.
	within   *step               // The group that it is in, or nil.

	group *block

	agent, action string
	actionLine    int
	inputs        map[string]value
	secrets       map[string]template
	until         *expression
	forEach       *value
	// perNode is set if the inputs can differ between targets, and repliesUsed if
	// a later step reads the replies.
	perNode, repliesUsed bool
	// fieldsUsed lists the paths in its replies that the playbook reads.
	fieldsUsed []fieldUse
}

type fieldUse struct {
	path string
	line int
}

// A place says which references make sense at one point in a playbook.
type place struct {
	constant   bool // None do.
	afterStart bool // Earlier steps have results.
	group      *step
	inCleanup  bool
	hasItem    bool
	hasTarget  bool // There is one target that the value is for.
}

func (p *parser) block(m mapping, line int, at place) block {
	list := func(key string, at place) (steps []*step) {
		if n := m.get(key); n != nil && n.Kind != yaml.SequenceNode {
			p.fail(n.Line, "%s must be a list, with a - before each step", key)
			return nil
		}
		for _, n := range items(m.get(key)) {
			steps = append(steps, p.step(n, at))
		}
		return steps
	}
	if len(items(m.get("steps"))) == 0 {
		p.fail(line, "there are no steps")
	}
	at.inCleanup = false
	b := block{steps: list("steps", at)}
	at.inCleanup = true
	b.always = list("always", at)
	return b
}

func (p *parser) step(n *yaml.Node, at place) *step {
	actionKeys := []string{"action", "inputs", "secrets", "retry", "until", "for_each", "concurrency", "timeout"}
	m := p.mapping(n, "a step", slices.Concat([]string{"name", "description", "nodes", "steps", "always", "sleep"}, actionKeys, batchKeys())...)
	s := &step{line: n.Line, settings: map[string]template{}, cleanup: at.inCleanup, within: at.group}
	refuse := func(kind string, keys ...string) {
		for _, key := range keys {
			if wrong := m.get(key); wrong != nil {
				p.fail(wrong.Line, "%s takes no %s", kind, key)
			}
		}
	}
	scalar(&p.checker, m, "description", asText)
	if s.name = fmt.Sprintf("line %d", n.Line); m.get("name") != nil {
		s.name = p.name(m.get("name"))
	}
	p.book.steps = append(p.book.steps, s)
	for _, key := range append(batchKeys(), "concurrency", "timeout", "sleep") {
		p.setting(s, key, m.get(key))
	}
	if nodes := m.get("nodes"); nodes != nil {
		s.nodes = p.stepNodes(nodes, at)
	} else if at.group == nil && (m.get("steps") != nil || m.get("action") != nil) {
		p.fail(n.Line, "the step needs nodes: a set's name, or a selection such as {all: true}")
	}
	switch {
	case m.get("steps") != nil && at.group != nil:
		p.fail(n.Line, "a group cannot be inside another")
	case m.get("steps") != nil:
		refuse("a group of steps", append(actionKeys, "sleep")...)
		at.group = s
		group := p.block(m, n.Line, at)
		s.group = &group
	case m.get("action") != nil:
		refuse("a step with an action", "always", "sleep")
		p.action(s, m, at)
	case m.get("sleep") != nil:
		refuse("a step that sleeps", slices.Concat(actionKeys, batchKeys(), []string{"nodes", "always"})...)
	case n.Kind == yaml.MappingNode || isNull(n):
		p.fail(n.Line, "a step needs one of action, steps and sleep")
	}
	if other := p.byName[s.name]; other != nil && m.get("name") != nil {
		p.fail(m.get("name").Line, "the step on line %d is also named %q", other.line, s.name)
	}
	p.byName[s.name] = s
	return s
}

func (p *parser) setting(s *step, key string, n *yaml.Node) {
	t, ok := p.template(n, key, place{})
	if !ok {
		return
	}
	s.settings[key] = t
	if len(t.references) == 0 {
		if err := new(options).set(key, t.literals[0]); err != nil {
			p.fail(n.Line, "%v", err)
		}
	}
}

func (p *parser) action(s *step, m mapping, at place) {
	s.actionLine = m.get("action").Line
	if text, ok := p.text(m.get("action"), "action"); ok {
		words := strings.Fields(text)
		if len(words) == 1 {
			words = strings.Split(words[0], ".")
		}
		if len(words) == 2 && protocol.ValidName(words[0]) && protocol.ValidName(words[1]) {
			s.agent, s.action = words[0], words[1]
		} else {
			p.fail(s.actionLine, "action is an agent and one of its actions, such as service.restart; arguments go under inputs")
		}
	}
	retry := p.mapping(m.get("retry"), "retry", "count", "delay")
	p.setting(s, "count", retry.get("count"))
	p.setting(s, "delay", retry.get("delay"))
	if n := m.get("retry"); n != nil && n.Kind == yaml.MappingNode && retry.get("count") == nil {
		p.fail(n.Line, "retry needs a count")
	}
	if n := m.get("for_each"); n != nil {
		list := p.value(n, at)
		if _, whole := list.scalar.whole(); !whole && n.Kind != yaml.SequenceNode {
			p.fail(n.Line, "for_each takes a list, or one reference to a list")
		}
		s.forEach, at.hasItem = &list, true
	}
	s.until = p.condition(m.get("until"), "until", s, at)

	at.hasTarget = true
	s.inputs, s.secrets = map[string]value{}, map[string]template{}
	inputs := p.mapping(m.get("inputs"), "inputs")
	for _, key := range inputs.keys {
		if isNull(inputs.get(key.Value)) {
			p.fail(key.Line, `the input %.64q has no value; write "" for empty text`, key.Value)
		}
		v := p.value(inputs.get(key.Value), at)
		v.line = key.Line
		v.visit(func(r reference) { s.perNode = s.perNode || r.perNode() })
		s.inputs[key.Value] = v
	}
	if s.agent == "shell" {
		p.checkShellCommand(s.inputs["command"].scalar)
	}
	secrets := p.mapping(m.get("secrets"), "secrets")
	for _, key := range secrets.keys {
		s.secrets[key.Value] = p.secret(s, secrets.get(key.Value), at)
	}
}

// secret reads a reference to a secret. A reply may not be part of one, or a node
// could choose which secret is fetched.
func (p *parser) secret(s *step, n *yaml.Node, at place) template {
	at.afterStart = false
	t, ok := p.template(n, "a secret", at)
	if ok && !strings.HasPrefix(t.literals[0], "sdb://") && !strings.HasPrefix(t.literals[0], "data://") {
		if _, whole := t.whole(); !whole {
			p.fail(n.Line, "a secret is named as sdb://PROFILE/KEY or data://KEY; its value never belongs in a playbook")
		}
	}
	s.perNode = s.perNode || slices.ContainsFunc(t.references, reference.perNode)
	return t
}

// checkShellCommand refuses a value that a shell could read as several words or as
// code. No quoting would be right for every shell and every position.
func (p *parser) checkShellCommand(command template) {
	_, whole := command.whole()
	for _, r := range command.references {
		plain := r.source == fromIdentity || r.source == fromBatchNumber || r.source == fromRunID
		if r.source == fromInput {
			kind := p.book.inputs[r.name].Type
			plain = whole || kind == agents.Integer || kind == agents.Number || kind == agents.Boolean ||
				kind == agents.List && !slices.ContainsFunc(p.book.inputs[r.name].List, func(s string) bool { return !protocol.ValidName(s) })
		}
		if !plain {
			p.fail(r.line, `the shell would read %s as code; pass it as a variable, with env.VALUE: %[1]s under inputs, and write "$VALUE" in the command`, r)
		}
	}
}

// condition reads an expression on the replies of the step of.
func (p *parser) condition(n *yaml.Node, key string, of *step, at place) *expression {
	t, ok := p.template(n, key, at)
	if !ok {
		return nil
	}
	e := &expression{t}
	parsed, err := e.shape()
	if err != nil {
		p.fail(n.Line, "%s: %s", key, withoutFlag(err))
	}
	uses := parsed.Uses()
	if uses.Classes || len(parsed.Calls()) > 0 {
		p.fail(n.Line, "%s compares a reply's fields with values, as in status=running", key)
	}
	for _, path := range uses.Facts {
		of.fieldsUsed = append(of.fieldsUsed, fieldUse{path, n.Line})
	}
	return e
}

func withoutFlag(err error) string {
	if message := err.Error(); strings.HasPrefix(message, "-") {
		return message[len("-S "):]
	}
	return err.Error()
}

// template reads a scalar and checks its references. It reports false if n is nil or wrong.
func (p *parser) template(n *yaml.Node, what string, at place) (template, bool) {
	text, ok := p.text(n, what)
	if !ok {
		return template{literals: []string{""}}, false
	}
	t, err := parseTemplate(text, n.Line)
	if err != nil {
		p.fail(n.Line, "%v", err)
		return template{literals: []string{""}}, false
	}
	for i, r := range t.references {
		if r.source >= fromOwnReply {
			t.references[i].step = p.byName[r.name]
		}
		if reason := p.misplaced(r, at); reason != "" {
			p.fail(n.Line, "%.80s: %s", r, reason)
		}
	}
	return t, true
}

// misplaced says why a reference can have no value at this place, or gives "".
func (p *parser) misplaced(r reference, at place) string {
	switch {
	case at.constant:
		return "a default cannot hold a reference"
	case r.perNode() && !at.hasTarget:
		return "a value that differs by node can only be in a step's inputs or secrets"
	}
	switch r.source {
	case fromInput:
		in, declared := p.book.inputs[r.name]
		if !declared {
			return "there is no such input" + p.hint(r.name, maps.Keys(p.book.inputs))
		}
		if r.path != "" && in.Type != agents.Array && in.Type != agents.Hash {
			return "only an array or a hash has parts"
		}
	case fromRunID:
		if !at.afterStart {
			return "only a step's nodes, inputs and conditions know the run"
		}
	case fromBatchNodes, fromBatchNumber:
		if at.group == nil {
			return "only the nodes and inputs of a group's steps know the batch"
		}
	case fromItem:
		if !at.hasItem {
			return "only the inputs, secrets and until of a step with for_each have an item"
		}
	case fromOwnReply, fromSharedReply, fromStepNodes:
		earlier, reason := p.earlier(r.name, at)
		if reason == "" && r.path != "" {
			earlier.repliesUsed, earlier.fieldsUsed = true, append(earlier.fieldsUsed, fieldUse{r.path, r.line})
		}
		return reason
	}
	return ""
}

// earlier finds a step whose results are known at this place, or says why not.
func (p *parser) earlier(name string, at place) (*step, string) {
	switch s := p.byName[name]; {
	case !at.afterStart:
		return nil, "a step's results cannot be used here"
	case s == nil:
		return nil, fmt.Sprintf("no earlier step is named %.64q%s", name, p.hint(name, maps.Keys(p.byName)))
	case s.actionLine == 0:
		return nil, fmt.Sprintf("the step %q has no action, and so no results", name)
	default:
		return s, ""
	}
}

// hint is choices, without the cost once no more problems are kept.
func (p *parser) hint(typed string, known func(func(string) bool)) string {
	if len(p.problems) == mostProblems {
		return ""
	}
	return choices(typed, slices.Sorted(known))
}

func (p *parser) value(n *yaml.Node, at place) value {
	v := value{line: n.Line, kind: n.Kind, scalar: template{literals: []string{""}}}
	switch {
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			v.list = append(v.list, p.value(item, at))
		}
	case n.Kind == yaml.MappingNode:
		m := p.mapping(n, "the value")
		v.fields = map[string]value{}
		for _, key := range m.keys {
			if strings.Contains(key.Value, opening) {
				p.fail(key.Line, "a key cannot hold a reference")
			}
			v.fields[key.Value] = p.value(m.get(key.Value), at)
		}
	case isNull(n):
		v.typed = json.RawMessage("null")
	default:
		v.scalar, _ = p.template(n, "the value", at)
		if tag := n.ShortTag(); tag == "!!bool" {
			v.typed = json.RawMessage(fmt.Sprint(strings.EqualFold(n.Value, "true")))
		} else if (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)) {
			v.typed = json.RawMessage(n.Value)
		}
	}
	return v
}
