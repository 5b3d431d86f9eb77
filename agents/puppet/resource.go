package puppet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
)

type resourceInputs struct {
	Type        string `json:"type"`
	Name        string `json:"name"`
	Environment string `json:"environment"`
	Noop        bool   `json:"noop"`
}

type resourceOutputs struct {
	Result  string `json:"result"`
	Changed bool   `json:"changed"`
}

func (m *manager) resource(ctx context.Context, req *agents.Request, in resourceInputs) (*resourceOutputs, error) {
	ref := newReference(in.Type, in.Name)
	if err := m.checkAllowed(ctx, ref); err != nil {
		return nil, err
	}
	properties := maps.Clone(req.Inputs)
	for _, declared := range []string{"type", "name", "environment", "noop", "process_results"} {
		delete(properties, declared)
	}
	text, err := manifest(ref, properties)
	if err != nil {
		return nil, agents.Errorf(agents.InvalidInput, "%v", err)
	}
	// The manifest is a file so that its values stay off the command line.
	dir, err := os.MkdirTemp("", "muster-puppet-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "resource.pp")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return nil, err
	}
	ran, err := m.apply(ctx, file, in)
	if err == nil && in.Environment == "" && printed(ran, "Puppet::Environments::EnvironmentNotFound") {
		// The node's environment exists only on its server. Puppet always has this one.
		in.Environment = "production"
		ran, err = m.apply(ctx, file, in)
	}
	out := &resourceOutputs{
		Result: cmp.Or(strings.TrimSpace(string(ran.Stdout)+string(ran.Stderr)), "no output produced"),
	}
	switch {
	case err != nil:
		return out, err
	case ran.ExitCode&^exitChanges != 0:
		out.Changed = ran.ExitCode == exitChanges|exitFailures
		return out, fmt.Errorf("applying %s: puppet %w", ref, explain(ran))
	case ran.ExitCode == exitChanges:
		out.Changed = true
		return out, nil
	}
	last, err := readSummary(filepath.Join(dir, summaryName))
	if last.OutOfSync > 0 && !in.Noop {
		return out, fmt.Errorf("%s was not changed, because Puppet is set to noop on this node", ref)
	}
	out.Changed = last.OutOfSync > 0
	return out, err
}

// apply runs `puppet apply` on a manifest in a temporary directory.
func (m *manager) apply(ctx context.Context, manifest string, in resourceInputs) (runner.Completed, error) {
	dir := filepath.Dir(manifest)
	args := []string{
		"apply", "--detailed-exitcodes", "--color=false",
		// Settings that are meant for the node's own runs must not delay or skip the resource,
		// or add a classifier's classes to it.
		"--no-splay", "--tags=", "--skip_tags=", "--node_terminus=plain",
		// The records of the node's last run must not be overwritten.
		"--no-report", "--catalog_cache_terminus=",
		"--lastrunfile", filepath.Join(dir, summaryName),
		"--lastrunreport", filepath.Join(dir, "report.yaml"),
		"--resourcefile", filepath.Join(dir, "resources.txt"),
		"--classfile", filepath.Join(dir, "classes.txt"),
	}
	if in.Noop {
		args = append(args, "--noop")
	}
	if in.Environment != "" {
		args = append(args, "--environment", in.Environment)
	}
	c := command(m.puppet.program, args, m.puppet.pathOptions, []string{manifest})
	c.TempDir = dir
	return runner.Run(ctx, c)
}

// checkAllowed applies the node's lists of types and names, and refuses managed
// resources.
func (m *manager) checkAllowed(ctx context.Context, ref reference) error {
	if len(config.PuppetTypeWhitelist.Get(m.cfg)) == 0 && len(config.PuppetTypeBlacklist.Get(m.cfg)) == 0 {
		return errors.New("the resource action is off on this node; plugin.puppet.resource_type_whitelist turns it on")
	}
	if ref.kind == "class" || ref.kind == "none" {
		// A class could declare resources of any type; "none" is an empty whitelist.
		return fmt.Errorf("%s is not a type that can be applied", ref.kind)
	}
	isType := func(item string) bool { return strings.EqualFold(item, ref.kind) }
	err := m.checkLists(config.PuppetTypeWhitelist, config.PuppetTypeBlacklist, "type "+ref.kind, isType)
	if err != nil {
		return err
	}
	isName := func(item string) bool { return newReference(ref.kind, item) == ref }
	err = m.checkLists(config.PuppetNameWhitelist(ref.kind), config.PuppetNameBlacklist(ref.kind), ref.String(), isName)
	if err != nil {
		return err
	}
	if config.PuppetAllowManaged.Get(m.cfg) {
		return nil
	}
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return err
	}
	managed, err := l.manages(ref)
	if managed {
		return fmt.Errorf("%s is in the node's catalog, so the next run would undo this; "+
			"plugin.puppet.resource_allow_managed_resources allows it", ref)
	}
	return err
}

// checkLists applies a whitelist and a blacklist to the thing that what describes. The
// keys match in any letter case, because a restriction on "File" must hold for "file".
func (m *manager) checkLists(whiteKey, blackKey config.List, what string, matches func(item string) bool) error {
	white, black := whiteKey.GetAnyCase(m.cfg), blackKey.GetAnyCase(m.cfg)
	switch {
	case white != nil && black != nil:
		return fmt.Errorf("the node sets both %s and %s; it must set one", whiteKey, blackKey)
	case white != nil && !slices.ContainsFunc(white, matches):
		return fmt.Errorf("%s is not in %s", what, whiteKey)
	case slices.ContainsFunc(black, matches):
		return fmt.Errorf("%s is in %s", what, blackKey)
	}
	return nil
}
