package puppet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
)

// newReference spells a resource as Puppet would, so that /etc//motd is not a
// way round what is said of /etc/motd.
func newReference(kind, name string) reference {
	r := reference{strings.ToLower(kind), name}
	if r.kind == "file" && name != "" {
		r.name = path.Clean(filepath.ToSlash(name))
	}
	return r
}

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
	if err := m.permit(ctx, ref); err != nil {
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
	// A file keeps the values off the command line, and the summary and report
	// go beside it so that those of the node's last real run stay.
	dir, err := os.MkdirTemp("", "muster-puppet-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file, summaryFile := filepath.Join(dir, "resource.pp"), filepath.Join(dir, summaryName)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return nil, err
	}
	args := []string{"apply", "--detailed-exitcodes", "--color=false", "--no-report", "--lastrunfile", summaryFile, "--lastrunreport", filepath.Join(dir, "report.yaml")}
	if in.Noop {
		args = append(args, "--noop")
	}
	if in.Environment != "" {
		args = append(args, "--environment", in.Environment)
	}
	ran, err := runner.Run(ctx, command(m.puppet.program, args, m.puppet.locating, []string{file}))
	out := &resourceOutputs{Result: cmp.Or(strings.TrimSpace(string(ran.Stdout)+string(ran.Stderr)), "no output produced")}
	switch {
	case err != nil:
		return out, err
	case ran.ExitCode&^exitChanges != 0:
		out.Changed = ran.ExitCode == exitChanges|exitFailures
		return out, fmt.Errorf("applying %s: puppet %w", ref, explain(ran))
	case in.Noop:
		last, err := readSummary(summaryFile)
		out.Changed = last.OutOfSync > 0
		return out, err
	}
	out.Changed = ran.ExitCode == exitChanges
	return out, nil
}

// permit applies the node's lists of types and names.
func (m *manager) permit(ctx context.Context, ref reference) error {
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
	managed, err := l.managed()
	if managed[ref] {
		return fmt.Errorf("%s is in the node's catalog, so the next run would undo this; plugin.puppet.resource_allow_managed_resources allows it", ref)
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

// manifest declares one resource. Every value is a literal, so nothing that a
// caller writes is evaluated.
func manifest(ref reference, properties agents.Inputs) (string, error) {
	// These would make the resource be about something other than the name that
	// was checked.
	namevar := map[string]string{"file": "path", "tidy": "path", "exec": "command"}[ref.kind]
	var b strings.Builder
	fmt.Fprintf(&b, "%s { %s:\n", ref.kind, quote(ref.name))
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		switch {
		case name == "" || name[0] < 'a' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			return "", fmt.Errorf("%q is not the name of a property", name)
		case name == namevar:
			return "", fmt.Errorf("give the %s of a %s resource as its name", name, ref.kind)
		}
		value, err := literal(properties[name])
		if err != nil {
			return "", fmt.Errorf("the property %s %w", name, err)
		}
		fmt.Fprintf(&b, "  %s => %s,\n", name, value)
	}
	return b.String() + "}\n", nil
}

func literal(value json.RawMessage) (string, error) {
	var text string
	var items []json.RawMessage
	switch value = bytes.TrimSpace(value); {
	case string(value) == "null":
		return "undef", nil
	case json.Unmarshal(value, &text) == nil:
		return quote(text), nil
	case json.Unmarshal(value, &items) == nil:
		literals := make([]string, len(items))
		for i, item := range items {
			var err error
			if literals[i], err = literal(item); err != nil {
				return "", err
			}
		}
		return "[" + strings.Join(literals, ", ") + "]", nil
	case !json.Valid(value) || value[0] == '{':
		return "", errors.New("must be text, a number, a boolean or a list of them")
	}
	return string(value), nil // Puppet writes numbers and booleans as JSON does.
}

// quote writes a single-quoted string, in which Puppet knows only these two escapes.
func quote(s string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'" }
