package packages

import (
	"context"
	"encoding/xml"
	"fmt"

	"example.org/muster/internal/base/runner"
)

type zypper struct{ rpm }

// Exit codes, from zypper(8).
const (
	zypperLocked        = 7
	zypperRebootNeeded  = 102
	zypperRestartNeeded = 103
	zypperNotFound      = 104
	zypperReposSkipped  = 106
)

func (m zypper) command(args ...string) runner.Command {
	options := []string{"--non-interactive"}
	if m.root != "" {
		options = append(options, "--root", m.root)
	}
	return tool("zypper", options, args)
}

type zypperPackage struct {
	Name       string `xml:"name,attr"`
	Edition    string `xml:"edition,attr"`
	Arch       string `xml:"arch,attr"`
	Repository string `xml:"repository,attr"`
	Source     struct {
		Alias string `xml:"alias,attr"`
	} `xml:"source"`
}

func (m zypper) query(ctx context.Context, args ...string) ([]repoPackage, error) {
	r, err := queryWithRetry(ctx, m, m.command(append([]string{"--xmlout"}, args...)...), func(r runner.Completed) bool {
		return r.ExitCode == zypperNotFound || m.classify(r) == succeeded
	})
	if err != nil {
		return nil, err
	}
	var stream struct {
		Found   []zypperPackage `xml:"search-result>solvable-list>solvable"`
		Updates []zypperPackage `xml:"update-status>update-list>update"`
	}
	if err := xml.Unmarshal(r.Stdout, &stream); err != nil {
		return nil, fmt.Errorf("reading zypper's output: %w", err)
	}
	var offers []repoPackage
	for _, p := range append(stream.Found, stream.Updates...) {
		if p.Repository != "(System Packages)" {
			offers = append(offers, repoPackage{p.Name, p.Edition, p.Repository + p.Source.Alias, p.Arch})
		}
	}
	return offers, nil
}

func (m zypper) offered(ctx context.Context, pattern string) ([]repoPackage, error) {
	args := []string{"search", "--details", "--type", "package"}
	if !hasWildcard(pattern) {
		args = append(args, "--match-exact")
	}
	name, _ := withoutArch(pattern)
	return m.query(ctx, append(args, "--", name)...)
}

func (m zypper) outdated(ctx context.Context) ([]repoPackage, error) {
	return m.query(ctx, "list-updates")
}

func (m zypper) change(op operation, in input, to *repoPackage) runner.Command {
	name, arch := withoutArch(in.Package)
	name += dotArch(arch)
	switch {
	case op == opUninstall, op == opPurge:
		return m.command("remove", "--name", "--", name)
	case to != nil:
		return m.command("install", "--name", "--oldpackage", "--", name+"="+to.Version)
	}
	return m.command(string(op), "--", name)
}

func (m zypper) refresh() runner.Command { return m.command("refresh") }

func (zypper) classify(r runner.Completed) commandOutcome {
	switch r.ExitCode {
	case 0, zypperRebootNeeded, zypperRestartNeeded, zypperReposSkipped:
		return succeeded
	case zypperLocked:
		return locked
	}
	return failed
}
