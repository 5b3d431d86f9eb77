package packages

import (
	"context"
	"strings"

	"example.org/muster/internal/base/runner"
)

// apk manages Alpine's packages.
type apk struct{ root string }

func (m apk) command(args ...string) runner.Command {
	options := []string{"--no-progress"}
	if m.root != "" {
		options = append(options, "--root", m.root)
	}
	return tool("apk", options, args)
}

// list reads lines such as this, in which a version has exactly one dash:
//
//	py3-yaml-6.0.1-r3 x86_64 {py3-yaml} (MIT) [installed]
func (m apk) list(ctx context.Context, args ...string) ([]repoPackage, error) {
	out, err := runner.Output(ctx, m.command(append([]string{"list"}, args...)...))
	var offers []repoPackage
	for line := range strings.Lines(string(out)) {
		f := strings.Fields(line)
		if len(f) < 3 || !strings.HasPrefix(f[2], "{") {
			continue
		}
		end := len(f[0])
		if release := strings.LastIndex(f[0], "-r"); release > 0 && strings.Trim(f[0][release+2:], "0123456789") == "" {
			end = release
		}
		if dash := strings.LastIndexByte(f[0][:end], '-'); dash > 0 {
			offers = append(offers, repoPackage{Package: f[0][:dash], Version: f[0][dash+1:], arch: f[1]})
		}
	}
	return offers, err
}

func (m apk) installed(ctx context.Context) ([]pkg, error) {
	listed, err := m.list(ctx, "--installed")
	var all []pkg
	for _, o := range listed {
		all = append(all, pkg{name: o.Package, version: o.Version, arch: o.arch})
	}
	return all, err
}

func (m apk) offered(ctx context.Context, pattern string) ([]repoPackage, error) {
	return m.list(ctx, "--available", "--", pattern)
}

// outdated uses the short option, whose long form has had two spellings.
func (m apk) outdated(ctx context.Context) ([]repoPackage, error) { return m.list(ctx, "-u") }

func (m apk) change(op operation, in input, to *repoPackage) runner.Command {
	asked := in.Package
	remove := []string{"del"}
	if in.AllowRemove {
		remove = append(remove, "--rdepends")
	}
	switch {
	case op == opUninstall:
		return m.command(append(remove, "--", asked)...)
	case op == opPurge:
		return m.command(append(remove, "--purge", "--", asked)...)
	case op == opUpdate:
		// Unlike "apk upgrade", this also removes the pin that installing a version sets.
		return m.command("add", "--upgrade", "--", asked)
	case to != nil:
		asked += "=" + to.Version
	}
	return m.command("add", "--", asked)
}

func (m apk) refresh() runner.Command { return m.command("update") }

// classify recognizes the messages with which apk 2 and 3 report a held lock. A
// permission error on the lock is a failure.
func (apk) classify(r runner.Completed) commandOutcome {
	return classifyByMessage(r, "Unable to lock database: temporary error",
		"Unable to lock database: Resource temporarily unavailable")
}
