package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/runner"
)

// An operation is a change to one package.
type operation string

const (
	opInstall   operation = "install"
	opUpdate    operation = "update"
	opUninstall operation = "uninstall"
	opPurge     operation = "purge"
)

// An installState says how much of a package is on the host.
type installState int

const (
	fullyInstalled  installState = iota
	halfInstalled                // An installation or removal stopped half way.
	configFilesOnly              // Only its configuration files are left.
)

// A pkg is an entry in the host's package database.
type pkg struct {
	name, version, arch string
	installState        installState
}

// A repoPackage is a version of a package that a repository offers.
type repoPackage struct {
	Package string `json:"package"`
	Version string `json:"version"`
	Repo    string `json:"repo"`
	arch    string
}

// A manager knows one package manager's commands and output. Names, versions
// and patterns have been validated.
type manager interface {
	installed(ctx context.Context) ([]pkg, error)
	// offered returns the packages that match a name with wildcards, and may return others
	// too.
	offered(ctx context.Context, pattern string) ([]repoPackage, error)
	outdated(ctx context.Context) ([]repoPackage, error)
	// dependants returns other packages that removing an installed one would remove.
	dependants(ctx context.Context, asked string) ([]string, error)

	// change returns the command for op. With opInstall, to is the wanted
	// version, or nil for the manager's choice.
	change(op operation, in input, to *repoPackage) runner.Command
	refresh() runner.Command
	// classify interprets the result of a command from change or refresh.
	classify(r runner.Completed) commandOutcome
}

// A commandOutcome says how a package manager's command ended.
type commandOutcome int

const (
	succeeded commandOutcome = iota
	failed
	locked // Nothing was done, because another program holds the lock.
)

// classifyByMessage classifies a result for managers that report a held lock only in a
// message.
func classifyByMessage(r runner.Completed, lockMessages ...string) commandOutcome {
	switch {
	case r.ExitCode == 0:
		return succeeded
	case slices.ContainsFunc(lockMessages, func(m string) bool { return strings.Contains(string(r.Stderr), m) }):
		return locked
	}
	return failed
}

// tool returns a package manager's command. It runs in the C locale, so that its output
// can be parsed.
func tool(path string, args ...[]string) runner.Command {
	return runner.Command{
		Path: path, Args: slices.Concat(args...), Dir: "/", Env: []string{"LC_ALL=C"}, Limit: 32 << 20,
	}
}

// findManager returns the named manager or, for "", the one whose database is in root.
// An installed program is not enough, because Debian can have dnf installed, and Fedora
// apt.
func findManager(provider, root, stateDir string) (string, manager, error) {
	has := func(paths ...string) bool {
		return slices.ContainsFunc(paths, func(path string) bool {
			info, err := os.Stat(filepath.Join("/", root, path))
			return err == nil && (info.IsDir() || info.Size() > 0 || root != "")
		})
	}
	if root != "" && !has(".") {
		return "", nil, fmt.Errorf("plugin.package.root: there is no directory %s", root)
	}
	for _, known := range []struct {
		name, program string
		markerPaths   []string
		manager       manager
	}{
		{"apt", "apt-get", []string{"var/lib/dpkg/status"}, apt{root, filepath.Join(stateDir, "apt.conf")}},
		{"apk", "apk", []string{"lib/apk/db/installed", "usr/lib/apk/db/installed"}, apk{root}},
		{"zypper", "zypper", []string{"etc/zypp/repos.d"}, zypper{rpm{root}}},
		{"dnf", "dnf", []string{"etc/yum.repos.d", "etc/dnf"}, yum{rpm{root}, "dnf"}},
		{"yum", "yum", []string{"etc/yum.repos.d"}, yum{rpm{root}, "yum"}},
	} {
		if provider != known.name && (provider != "" || !has(known.markerPaths...)) {
			continue
		}
		if _, err := runner.Find(known.program); err == nil || provider != "" {
			if m, ok := known.manager.(apt); ok && err == nil {
				err = m.writeRootConfig()
			}
			return known.name, known.manager, err
		}
	}
	return "", nil, errors.New("none of apt, dnf, yum, zypper and apk manages this host")
}
