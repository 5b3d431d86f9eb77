package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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

// A condition is how much of a package is on the host.
type condition int

const (
	whole    condition = iota
	broken             // An installation or removal stopped half way.
	remnants           // Only its configuration files are left.
)

// A pkg is a package that the host's database knows.
type pkg struct {
	name, version, arch string
	condition           condition
}

// An offer is a version of a package in a repository.
type offer struct {
	Package string `json:"package"`
	Version string `json:"version"`
	Repo    string `json:"repo"`
	arch    string
}

// splitVersion takes apart [EPOCH:]VERSION[-RELEASE].
func splitVersion(full string) (epoch, version, release string) {
	version = full
	if before, after, found := strings.Cut(version, ":"); found {
		epoch, version = before, after
	}
	if i := strings.LastIndexByte(version, '-'); i >= 0 {
		version, release = version[:i], version[i+1:]
	}
	return epoch, version, release
}

// isVersion reports whether asked is full, perhaps without its epoch or release.
func isVersion(asked, full string) bool {
	epoch, version, release := splitVersion(full)
	if epoch == "" {
		epoch = "0"
	}
	return slices.Contains([]string{full, version, version + "-" + release, epoch + ":" + version, epoch + ":" + version + "-" + release}, asked)
}

// A manager knows one package manager's commands and output. Names, versions
// and patterns have been validated.
type manager interface {
	installed(ctx context.Context) ([]pkg, error)
	// offered returns at least what matches a name with wildcards.
	offered(ctx context.Context, pattern string) ([]offer, error)
	outdated(ctx context.Context) ([]offer, error)

	// change returns the command for op. With opInstall, to is the wanted
	// version, or nil for the manager's choice.
	change(op operation, asked string, to *offer) runner.Command
	refresh() runner.Command
	// judge reads the result of either of those commands.
	judge(r runner.Result) verdict
}

type verdict int

const (
	succeeded verdict = iota
	failed
	locked // Nothing was done, because another program holds the lock.
)

// verdictOf is for managers whose only sign of a held lock is a message.
func verdictOf(r runner.Result, lockMessages ...string) verdict {
	switch {
	case r.ExitCode == 0:
		return succeeded
	case slices.ContainsFunc(lockMessages, func(m string) bool { return strings.Contains(string(r.Stderr), m) }):
		return locked
	}
	return failed
}

// tool returns a package manager's command, in a locale whose output is known.
func tool(path string, args ...[]string) runner.Command {
	return runner.Command{Path: path, Args: slices.Concat(args...), Dir: "/", Env: []string{"LC_ALL=C"}, Limit: 32 << 20}
}

// findManager returns the named manager or, for "", the one whose database is in
// root. Programs alone prove little: Debian can have dnf installed, and Fedora apt.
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
		signs         []string
		manager       manager
	}{
		{"apt", "apt-get", []string{"var/lib/dpkg/status"}, apt{root, filepath.Join(stateDir, "apt.conf")}},
		{"apk", "apk", []string{"lib/apk/db/installed", "usr/lib/apk/db/installed"}, apk{root}},
		{"zypper", "zypper", []string{"etc/zypp/repos.d"}, zypper{rpm{root}}},
		{"dnf", "dnf", []string{"etc/yum.repos.d", "etc/dnf"}, yum{rpm{root}, "dnf"}},
		{"yum", "yum", []string{"etc/yum.repos.d"}, yum{rpm{root}, "yum"}},
	} {
		if provider != known.name && (provider != "" || !has(known.signs...)) {
			continue
		}
		if _, err := runner.Find(known.program); err == nil || provider != "" {
			if m, ok := known.manager.(apt); ok && err == nil {
				err = m.confine()
			}
			return known.name, known.manager, err
		}
	}
	return "", nil, errors.New("none of apt, dnf, yum, zypper and apk manages this host")
}

// ask runs a command that only reads, but that needs the manager's lock all the
// same. answered says which results are answers.
func ask(ctx context.Context, m manager, c runner.Command, answered func(runner.Result) bool) (runner.Result, error) {
	for {
		r, err := runner.Run(ctx, c)
		switch {
		case err != nil:
			return r, err
		case r.Truncated():
			return r, fmt.Errorf("%s printed more than %d bytes", c.Path, c.Limit)
		case answered(r):
			return r, nil
		case m.judge(r) != locked:
			return r, fmt.Errorf("%s %w", c.Path, r.Err())
		}
		if err := awaitLock(ctx, c, r); err != nil {
			return r, err
		}
	}
}

// awaitLock pauses between attempts. It gives up a little before ctx's deadline,
// so that the reason given is the lock.
func awaitLock(ctx context.Context, c runner.Command, refusal runner.Result) error {
	const pause = time.Second
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*pause {
		return fmt.Errorf("timed out waiting for the package lock: %s %w", c.Path, refusal.Err())
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}
