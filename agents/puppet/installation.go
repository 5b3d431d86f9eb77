package puppet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

const summaryName = "last_run_summary.yaml"

// An installation is the host's Puppet: how to run it, and where its files are.
type installation struct {
	// agent is the command that runs Puppet's agent. program is the command to which any
	// other subcommand is appended.
	agent, program []string
	// pathOptions are the options that change where Puppet's files are. Every subcommand
	// gets them.
	pathOptions []string

	known   atomic.Pointer[layout]
	queries singleflight.Group
}

// A layout holds the paths of Puppet's files.
type layout struct {
	disabledLock, runLock, pidFile, report, resources string
	// catalogs is the directory of the cached catalog.
	catalogs string
	// summaries has two paths, since Puppet 7 moved the file and an upgrade
	// leaves the old one behind.
	summaries []string
	// dependsOn has the stamps of the files that determine these paths. If one changes,
	// Puppet is asked again.
	dependsOn map[string]textfile.Stamp
}

func findInstallation(cfg *config.Config) (*installation, error) {
	agent, err := runner.Split(cmp.Or(config.PuppetCommand.Get(cfg), "puppet agent"))
	if err != nil || len(agent) == 0 {
		return nil, errors.New("plugin.puppet.command is not a command: check its quotes")
	}
	program, err := runner.Find(agent[0])
	if err != nil && agent[0] == filepath.Base(agent[0]) {
		program, err = runner.Find(filepath.Join(binDirectory(), agent[0]))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not installed; plugin.puppet.command can say where it is", agent[0])
	}
	agent[0] = program
	p := &installation{agent: agent, program: []string{"puppet"}}
	if at := slices.Index(agent, "agent"); at > 0 {
		p.program, p.pathOptions = agent[:at], findPathOptions(agent[at+1:])
	} else if path, err := runner.Find(filepath.Join(binDirectory(), "puppet")); err == nil {
		p.program = []string{path}
	}
	if file := config.PuppetConfig.Get(cfg); file != "" {
		p.agent = slices.Concat(p.agent, []string{"--config", file})
		p.pathOptions = append(p.pathOptions, "--config", file)
	}
	if dir := config.PuppetStateDir.Get(cfg); dir != "" {
		publicDir := cmp.Or(config.PuppetPublicDir.Get(cfg), dir)
		p.known.Store(&layout{
			disabledLock: filepath.Join(dir, "agent_disabled.lock"),
			runLock:      filepath.Join(dir, "agent_catalog_run.lock"),
			report:       filepath.Join(dir, "last_run_report.yaml"),
			resources:    filepath.Join(dir, "resources.txt"),
			catalogs:     filepath.Join(dir, "..", "client_data", "catalog"),
			pidFile:      config.PuppetPIDFile.Get(cfg),
			summaries:    []string{filepath.Join(publicDir, summaryName), filepath.Join(dir, summaryName)},
		})
	}
	return p, nil
}

func findPathOptions(words []string) (options []string) {
	for i, word := range words {
		name, _, joined := strings.Cut(word, "=")
		switch {
		case !slices.Contains([]string{
			"--config", "--confdir", "--vardir", "--statedir", "--publicdir", "--rundir",
		}, name):
		case joined:
			options = append(options, word)
		case i+1 < len(words):
			options = append(options, word, words[i+1])
		}
	}
	return options
}

func command(words ...[]string) runner.Command {
	all := slices.Concat(words...)
	return runner.Command{Path: all[0], Args: all[1:]}
}

// layout says where Puppet's files are. Distributions and versions differ, so
// Puppet is asked, once for each change to itself or its configuration.
func (p *installation) layout(ctx context.Context) (*layout, error) {
	if l := p.known.Load(); l != nil && l.current() {
		return l, nil
	}
	// Puppet takes seconds to start, so the query continues even if this caller gives up.
	// The next caller then gets the answer.
	answer := p.queries.DoChan("", func() (any, error) { return p.queryLayout(context.WithoutCancel(ctx)) })
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("asking Puppet where its files are: %w", context.Cause(ctx))
	case r := <-answer:
		if r.Err != nil {
			return nil, fmt.Errorf("asking Puppet where its files are (plugin.puppet.statedir avoids that): %w", r.Err)
		}
		return r.Val.(*layout), nil
	}
}

func (l *layout) current() bool {
	for path, stamp := range l.dependsOn {
		if !stamp.Same(textfile.Stat(path)) {
			return false
		}
	}
	return true
}

func (p *installation) queryLayout(ctx context.Context) (*layout, error) {
	names := []string{
		"agent_disabled_lockfile", "agent_catalog_run_lockfile", "pidfile", "lastrunfile", "lastrunreport",
		"resourcefile", "client_datadir", "statedir", "config",
	}
	c := command(p.program, []string{"config", "print"}, names, []string{"--section", "agent"}, p.pathOptions)
	c.Timeout = time.Minute
	output, err := runner.Output(ctx, c)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, path, _ := strings.Cut(line, " = ")
		paths[name] = strings.TrimSpace(path)
	}
	for _, name := range names {
		if !filepath.IsAbs(paths[name]) {
			return nil, fmt.Errorf("`puppet config print` gave no path for %s", name)
		}
	}
	l := &layout{
		disabledLock: paths["agent_disabled_lockfile"],
		runLock:      paths["agent_catalog_run_lockfile"],
		pidFile:      paths["pidfile"],
		report:       paths["lastrunreport"],
		resources:    paths["resourcefile"],
		catalogs:     filepath.Join(paths["client_datadir"], "catalog"),
		summaries:    []string{paths["lastrunfile"], filepath.Join(paths["statedir"], summaryName)},
		dependsOn: map[string]textfile.Stamp{
			paths["config"]: textfile.Stat(paths["config"]), p.agent[0]: textfile.Stat(p.agent[0]),
		},
	}
	p.known.Store(l)
	return l, nil
}
