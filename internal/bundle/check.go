package bundle

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/agent/external"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/layers"
	"example.org/muster/policies"
)

// An InvalidError lists what is wrong with a bundle.
type InvalidError struct {
	// Problems each begin with a path within the bundle, and a line if one is at fault.
	Problems []string
}

func (e *InvalidError) Error() string { return strings.Join(e.Problems, "\n") }

const maxProblems = 50

// problems collects messages, and shortens the paths in them to those within the bundle.
type problems struct {
	dir  string
	list []string
}

func (p *problems) add(err error) {
	if err != nil && len(p.list) < maxProblems {
		p.list = append(p.list, Relative(p.dir, err.Error()))
	}
}

func (p *problems) err() error {
	if len(p.list) == 0 {
		return nil
	}
	return &InvalidError{p.list}
}

// Relative shortens the paths in a message about the bundle that is unpacked in dir.
func Relative(dir, message string) string {
	if dir == "" {
		return message
	}
	return strings.ReplaceAll(message, dir+string(filepath.Separator), "")
}

// Check finds all that a node would refuse, short of what depends on that node: whether an agent's
// program starts there, and whether the sender keeps the right to push. It runs nothing. site
// describes the standard agents, for the warnings. The error may be an [*InvalidError].
func (c Content) Check(site policies.Site) (warnings []string, err error) {
	temp, err := os.MkdirTemp("", "muster-bundle-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temp)
	dir := filepath.Join(temp, "bundle")
	if err := c.checkPaths(); err != nil {
		return nil, &InvalidError{[]string{err.Error()}}
	}
	if err := c.Write(dir); err != nil {
		return nil, err
	}
	bare, err := config.Of(config.Node, temp, nil)
	if err != nil {
		return nil, err
	}
	_, warnings, err = c.CheckWritten(dir, "", bare, site)
	return warnings, err
}

// CheckWritten is Check for a bundle that [Content.Write] has put in dir. It also returns the
// configuration that a node whose own is own would have under the bundle. checked, unless it is
// empty, is the directory of another bundle that has passed.
func (c Content) CheckWritten(
	dir, checked string, own *config.Config, site policies.Site,
) (cfg *config.Config, warnings []string, err error) {
	found := problems{dir: dir}
	for _, f := range c {
		// Parsing data is most of the work, and few files differ from one bundle to the next.
		if checked == "" || !strings.HasPrefix(f.Path, config.DataPart+"/") || !f.isAt(filepath.Join(checked, f.Path)) {
			found.add(checkFile(f))
		}
	}
	cfg, err = own.WithBundle(dir)
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		for _, problem := range invalid.Problems {
			found.add(problem)
		}
	} else if err != nil {
		return nil, nil, err
	}
	if c.Has(config.AgentsPart) {
		schemas, errs := external.Check(filepath.Join(dir, config.AgentsPart))
		for _, err := range errs {
			found.add(err)
		}
		for _, schema := range schemas {
			if name := schema.Metadata.Name; site.Actions[name] != nil {
				found.add(fmt.Errorf("%s/%s: a standard agent has that name", config.AgentsPart, name))
			}
		}
		for _, schema := range schemas {
			site = site.WithAgent(schema)
		}
		if len(schemas)+len(errs) == 0 && !slices.ContainsFunc(c, isRubyAgent) {
			found.add(fmt.Errorf("%s: it has no agent; each program needs its NAME.json beside it", config.AgentsPart))
		}
	}
	if c.Has(config.ModulesPart) {
		modules := puppettask.Load([]string{filepath.Join(dir, config.ModulesPart)}, puppettask.Options{})
		for _, err := range modules.Errors() {
			found.add(err)
		}
		site = site.WithAgent(puppettask.Schema(modules.Tasks...))
	}
	if c.Has(config.PoliciesPart) {
		_, all, err := site.Check(filepath.Join(dir, config.PoliciesPart))
		found.add(err)
		for _, problem := range all {
			if problem.Warning {
				warnings = append(warnings, Relative(dir, problem.String()))
			} else {
				found.add(errors.New(problem.String()))
			}
		}
	}
	return cfg, warnings, found.err()
}

// checkFile refuses a file that a node would not read, because its name is then mistyped. It also
// parses a file of data.
func checkFile(f File) error {
	part, name, _ := strings.Cut(f.Path, "/")
	isFlat := !strings.Contains(name, "/")
	switch {
	case part == config.PoliciesPart && name != "groups" && (!isFlat || path.Ext(name) != ".policy"):
		return fmt.Errorf("%s: nodes read only NAME.policy and groups in %s; tests belong in tests", f.Path, part)
	case part == config.SettingsPart && (!isFlat || !strings.EqualFold(path.Ext(name), ".cfg")):
		return fmt.Errorf("%s: nodes read only NAME.cfg in %s", f.Path, part)
	case part == config.AgentsPart && isFlat && path.Ext(name) == ".ddl":
		return fmt.Errorf("%s: a Ruby agent and its DDL belong in %s/mcollective/agent", f.Path, part)
	case part == config.DataPart:
		if err := layers.CheckFile(name, f.Data); err != nil {
			return fmt.Errorf("%s/%w", part, err)
		}
	}
	return nil
}

func isRubyAgent(f File) bool {
	return strings.HasPrefix(f.Path, config.AgentsPart+"/") && path.Base(path.Dir(f.Path)) == "agent" &&
		path.Ext(f.Path) == ".rb"
}
