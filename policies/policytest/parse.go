package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/policies"
)

// formatVersion is the version of the file of expected decisions.
const formatVersion = "1"

// A Suite is a file of expected decisions. Its paths are relative to that file.
type Suite struct {
	Options policies.Options
	Schemas []string
	// ModulePath holds directories of modules, whose tasks the cases may call.
	ModulePath []string
	Cases      []Case
}

// A Case is one request and the decision that is expected for it.
type Case struct {
	Name string
	Line int
	Query
	Allowed bool
}

type suiteYAML struct {
	Version           string              `yaml:"version"`
	Policies          string              `yaml:"policies"`
	EnableDefault     bool                `yaml:"enable_default"`
	DefaultName       string              `yaml:"default_name"`
	AllowUnconfigured bool                `yaml:"allow_unconfigured"`
	Schemas           []string            `yaml:"schemas"`
	ModulePath        []string            `yaml:"modulepath"`
	Nodes             map[string]nodeYAML `yaml:"nodes"`
	Tests             []*caseYAML         `yaml:"tests"`
}

type nodeYAML struct {
	Facts     yaml.Node `yaml:"facts"`
	Classes   []string  `yaml:"classes"`
	Functions yaml.Node `yaml:"functions"`
}

type caseYAML struct {
	Name         string               `yaml:"name"`
	Caller       string               `yaml:"caller"`
	Approvers    []string             `yaml:"approvers"`
	Reason       string               `yaml:"reason"`
	Node         string               `yaml:"node"`
	Agent        string               `yaml:"agent"`
	Action       string               `yaml:"action"`
	Inputs       map[string]yaml.Node `yaml:"inputs"`
	SecretInputs []string             `yaml:"secret_inputs"`
	Kill         bool                 `yaml:"kill"`
	Secret       string               `yaml:"secret"`
	Expect       string               `yaml:"expect"`
}

// Parse reads a file of expected decisions, in YAML or JSON.
func Parse(content []byte) (*Suite, error) {
	text, err := textfile.ReadFrom(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	// The version is read first, because a later format may have keys that this one lacks.
	var outline struct {
		Version string
		Tests   []yaml.Node
	}
	err = yaml.Unmarshal(text, &outline)
	switch {
	case outline.Version != "" && outline.Version != formatVersion:
		return nil, fmt.Errorf("the file has version %.16q, and this release reads version %s",
			outline.Version, formatVersion)
	case err != nil:
		return nil, withoutGoTypes(err)
	case outline.Version == "":
		return nil, errors.New(`the file needs the line "version: ` + formatVersion + `"`)
	case len(outline.Tests) == 0:
		return nil, errors.New("the file has no tests")
	}
	file, err := decodeStrictly(text)
	if err != nil {
		return nil, err
	}
	nodes := map[string]*filter.Node{}
	for _, name := range slices.Sorted(maps.Keys(file.Nodes)) {
		nodes[name], err = file.Nodes[name].node(name)
		if err != nil {
			return nil, fmt.Errorf("the node %.64q: %w", name, err)
		}
	}
	suite := &Suite{Schemas: file.Schemas, ModulePath: file.ModulePath, Options: policies.Options{
		Dir: cmp.Or(file.Policies, "."), EnableDefault: file.EnableDefault, DefaultName: file.DefaultName,
		AllowUnconfigured: file.AllowUnconfigured,
	}}
	for i, written := range file.Tests {
		c, err := cmp.Or(written, &caseYAML{}).parse(nodes)
		c.Line = outline.Tests[i].Line
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", c.Line, err)
		}
		suite.Cases = append(suite.Cases, c)
	}
	return suite, nil
}

func decodeStrictly(text []byte) (file suiteYAML, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return file, withoutGoTypes(err)
	}
	for {
		var further *struct{}
		err := decoder.Decode(&further)
		if errors.Is(err, io.EOF) {
			return file, nil
		}
		if err != nil || further != nil {
			return file, errors.New("the file has a second YAML document, whose tests would not run")
		}
	}
}

// withoutGoTypes rewords the YAML library's errors for a person who does not know this package.
func withoutGoTypes(err error) error {
	mistakes, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	text := mistakes.Errors[0]
	text = regexp.MustCompile(`field (.*) not found in type .*`).ReplaceAllString(text, `unknown key "$1"`)
	text = regexp.MustCompile(`(?s)cannot unmarshal .*`).ReplaceAllString(text, "the value has the wrong type")
	return errors.New(text)
}

func (n nodeYAML) node(name string) (*filter.Node, error) {
	known, err := parseFacts(&n.Facts)
	if err != nil {
		return nil, err
	}
	answers, err := parseFacts(&n.Functions)
	if err != nil {
		return nil, err
	}
	results := maps.Collect(answers.All())
	lookUp := func(call filter.Call) (facts.Value, bool, error) {
		rest := strings.TrimPrefix(call.String(), call.Function)
		byFunction := map[string]facts.Value{}
		for written, value := range results {
			if function, matches := strings.CutSuffix(written, rest); matches {
				byFunction[function] = value
			}
		}
		value, found := byFunction[filter.FindFunction(byFunction, call.Function)]
		if !found {
			return value, false, errors.New(`the test's node does not give it under "functions"`)
		}
		return value, value.Kind() != facts.Null, nil
	}
	return &filter.Node{Identity: name, Facts: known, Classes: n.Classes, Data: lookUp}, nil
}

// parseFacts reads a part of the file as a node reads a file of facts.
func parseFacts(part *yaml.Node) (facts.Set, error) {
	if part.IsZero() {
		return facts.Set{}, nil
	}
	text, err := yaml.Marshal(cmp.Or(part.Alias, part))
	if err != nil {
		return facts.Set{}, err
	}
	return facts.Parse(text)
}

func (c *caseYAML) parse(nodes map[string]*filter.Node) (Case, error) {
	parsed := Case{Name: c.Name, Allowed: strings.EqualFold(c.Expect, "allow"), Query: Query{
		Caller: c.Caller, Agent: c.Agent, Action: c.Action, Inputs: agents.Inputs{}, SecretInputs: c.SecretInputs,
		Kill: c.Kill, Secret: c.Secret, Node: nodes[c.Node], Approvers: c.Approvers, Reason: c.Reason,
	}}
	if !parsed.Allowed && !strings.EqualFold(c.Expect, "deny") {
		return parsed, errors.New(`a test needs "expect: allow" or "expect: deny"`)
	}
	if c.Node != "" && parsed.Node == nil {
		return parsed, fmt.Errorf(`there is no node %.64q under "nodes"%s`, c.Node,
			suggest.Hint(c.Node, slices.Collect(maps.Keys(nodes))))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		value, err := encodeInput(c.Inputs[name])
		if err != nil {
			return parsed, fmt.Errorf("the input %.64q cannot be written as JSON", name)
		}
		parsed.Inputs[name] = value
	}
	if parsed.Name == "" {
		parsed.Name = strings.Join(strings.Fields(c.Caller+" "+c.Agent+" "+c.Action+" "+c.Secret), " ")
	}
	return parsed, nil
}

// encodeInput keeps a scalar as it was typed, as mco rpc does, so that 0644 stays 0644.
func encodeInput(written yaml.Node) (json.RawMessage, error) {
	value := cmp.Or(written.Alias, &written)
	if value.Kind == yaml.ScalarNode {
		return agents.Text(value.Value), nil
	}
	var container any
	if err := value.Decode(&container); err != nil {
		return nil, err
	}
	return json.Marshal(container)
}
