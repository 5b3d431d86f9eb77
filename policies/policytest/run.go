package policytest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/policies"
)

// An Outcome is the result of one [Case].
type Outcome struct {
	Case
	Decision policies.Decision
	// Failure says how the decision differs from the expected one. It is empty if the case passed.
	Failure string
}

// Run decides each case in a file of expected decisions. It returns an error if that file or one
// of the policies is broken, or if a case is not a valid request.
func Run(path string) ([]Outcome, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	suite, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	site, err := suite.open(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var outcomes []Outcome
	for _, c := range suite.Cases {
		decision, err := c.Decide(site.store, site.schemas)
		if err == nil && c.Secret == "" {
			err = site.checkNames(c.Agent, c.Action)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, c.Line, err)
		}
		outcomes = append(outcomes, Outcome{Case: c, Decision: decision, Failure: c.failure(decision)})
	}
	return outcomes, nil
}

// A site holds what a suite's cases are decided by.
type site struct {
	store   *policies.Store
	schemas map[string]agents.Schema
	// names holds the agents that have a schema or a policy file.
	names []string
}

// checkNames refuses a misspelt agent or action, which would pass for a denied one.
func (s *site) checkNames(agent, action string) error {
	action = fullAction(s.schemas, agent, action)
	if isUnknowableTask(s.schemas, agent, action) {
		return nil
	}
	if schema, isKnown := s.schemas[agent]; isKnown {
		_, err := schema.Action(action)
		return err
	}
	if slices.Contains(s.names, agent) {
		return nil
	}
	search := suggest.NewSearch(agent)
	for _, name := range slices.Sorted(slices.Values(s.names)) {
		search.Offer(name, name)
	}
	if meant := search.Best(); meant != "" {
		return fmt.Errorf(`there is no policy or schema for the agent %.64q; did you mean %q? `+
			`If not, list its schema under "schemas"`, agent, meant)
	}
	return nil
}

// open checks the suite's policies and reads its schemas. dir is the folder of the suite's file.
func (s *Suite) open(dir string) (*site, error) {
	locate := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	options := s.Options
	options.Dir = locate(options.Dir)
	files, problems, err := policies.Check(options.Dir)
	if err != nil {
		return nil, err
	}
	isPolicy := func(file string) bool { return filepath.Ext(file) == ".policy" && file != options.Dir }
	if !slices.ContainsFunc(files, isPolicy) {
		return nil, fmt.Errorf(`%s is not a folder of policy files; name one with "policies"`, options.Dir)
	}
	for _, problem := range problems {
		if !problem.Warning {
			return nil, fmt.Errorf("a policy is broken: %v", problem)
		}
	}
	var schemaFiles, modulePath []string
	for _, dir := range s.ModulePath {
		modulePath = append(modulePath, locate(dir))
	}
	for _, file := range s.Schemas {
		schemaFiles = append(schemaFiles, locate(file))
	}
	schemas, err := Schemas(schemaFiles...)
	if err != nil {
		return nil, err
	}
	err = AddTasks(schemas, options.Dir, modulePath...)
	names := slices.Collect(maps.Keys(schemas))
	for _, file := range files {
		if isPolicy(file) {
			names = append(names, strings.TrimSuffix(filepath.Base(file), ".policy"))
		}
	}
	return &site{store: policies.Open(options), schemas: schemas, names: names}, err
}

// failure does not accept an error for an expected denial, because that proves nothing of the rules.
func (c Case) failure(d policies.Decision) string {
	switch {
	case d.Doubt:
		return "cannot be decided: " + d.Reason
	case d.Allowed == c.Allowed:
		return ""
	case c.Allowed:
		return "expected allow: " + d.Reason
	}
	return "expected deny: " + d.Reason
}
