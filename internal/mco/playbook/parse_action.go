package playbook

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

func (p *parser) action(s *step, m mapping, at place) {
	s.actionLine = cmp.Or(m.get("action"), m.get("file")).Line
	if text, ok := p.text(m.get("action"), "action"); ok {
		words := strings.Fields(text)
		if len(words) == 1 {
			words = strings.Split(words[0], ".")
		}
		if len(words) == 2 && protocol.ValidName(words[0]) && protocol.ValidAction(words[0], words[1]) {
			s.agent, s.action = words[0], words[1]
		} else {
			p.fail(s.actionLine, "action is an agent and one of its actions, such as service.restart; "+
				"arguments go under inputs")
		}
	}
	at = p.repetition(s, m, at)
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
		s.inputs[key.Value] = v
	}
	if s.agent == "shell" {
		p.checkShellCommand(s.inputs["command"].scalar, "inputs")
	}
	secrets := p.mapping(m.get("secrets"), "secrets")
	for _, key := range secrets.keys {
		s.secrets[key.Value] = p.secret(secrets.get(key.Value), at)
	}
	if m.get("action") == nil {
		p.fileStep(s, m.get("file"), at)
	}
	s.perNode = slices.ContainsFunc(s.uses(), reference.perNode)
}

// uses returns the references that are filled in for each target of an action.
func (s *step) uses() []reference {
	if s.until == nil {
		return s.inputUses()
	}
	return append(s.inputUses(), s.until.references...)
}

// inputUses returns the references in what an action sends.
func (s *step) inputUses() []reference {
	all := s.file.uses()
	for _, v := range s.inputs {
		v.visit(func(r reference) { all = append(all, r) })
	}
	for _, t := range s.secrets {
		all = append(all, t.references...)
	}
	return all
}

// hasForeignItems reports whether a node can choose the items of the step's for_each.
func (s *step) hasForeignItems() (foreign bool) {
	if s.forEach != nil {
		s.forEach.visit(func(r reference) { foreign = foreign || r.foreign })
	}
	return foreign
}

// repetition reads a step's retry and for_each, and returns the place of its other keys.
func (p *parser) repetition(s *step, m mapping, at place) place {
	retry := p.object(m.get("retry"), retryObject())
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
		at.foreignItem = s.hasForeignItems()
	}
	return at
}

// secret reads a reference to a secret. A reply may not be part of one, or a node
// could choose which secret is fetched.
func (p *parser) secret(n *yaml.Node, at place) template {
	at.afterStart = false
	before := len(p.problems)
	t, ok := p.template(n, "a secret", at)
	if i := slices.IndexFunc(t.references, reference.fromNodes); i >= 0 && len(p.problems) == before {
		p.fail(n.Line, "%.80s: a node cannot choose which secret is read", t.references[i])
	}
	if ok && !strings.HasPrefix(t.literals[0], "sdb://") && !strings.HasPrefix(t.literals[0], "data://") {
		if _, whole := t.whole(); !whole {
			p.fail(n.Line, "a secret is named as sdb://PROFILE/KEY or data://KEY; its value never belongs in a playbook")
		}
	}
	return t
}

// checkShellCommand refuses a value that a shell could read as several words or as
// code. No quoting would be right for every shell and every position. envParent is the key
// under which the step takes env.
func (p *parser) checkShellCommand(command template, envParent string) {
	_, whole := command.whole()
	for _, r := range command.references {
		plain := r.source == fromIdentity || r.source == fromBatchNumber || r.source == fromRunID
		if r.source == fromInput {
			in := p.book.inputs[r.name]
			if r.argument != nil {
				in = r.argument.declared
			}
			if whole && r.argument != nil && r.argument.value != nil {
				p.checkShellCommands(*r.argument.value, envParent) // The include writes the command.
			}
			kind := in.Type
			plain = whole || kind == agents.Integer || kind == agents.Number || kind == agents.Boolean ||
				kind == agents.List &&
					!slices.ContainsFunc(in.List, func(s string) bool { return !protocol.ValidName(s) })
		}
		if !plain {
			p.fail(r.line, `the shell would read %s as code; pass it as a variable, with env: {VALUE: "%[1]s"} `+
				`under %s, and write "$VALUE" in the command`, r, envParent)
		}
	}
}

// checkShellCommands checks each text in v as a command.
func (p *parser) checkShellCommands(v value, envParent string) {
	p.checkShellCommand(v.scalar, envParent)
	for _, part := range slices.AppendSeq(slices.Clone(v.list), maps.Values(v.fields)) {
		p.checkShellCommands(part, envParent)
	}
}

// condition reads an expression on the replies of the step of.
func (p *parser) condition(n *yaml.Node, key string, of *step, at place) *expression {
	at.hasTarget = true
	t, ok := p.template(n, key, at)
	if !ok {
		return nil
	}
	e := &expression{template: t}
	var parsed *filter.Condition
	err := e.checkSyntax()
	if err == nil {
		parsed, err = e.condition(always("x"))
	}
	if err != nil {
		p.fail(n.Line, "%s: %s", key, withoutFlag(err))
	}
	e.fields = parsed.Fields()
	for _, path := range e.fields {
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
