package packages

import (
	"context"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/runner"
)

// yum drives yum or dnf, whose commands are the same.
type yum struct {
	rpm
	program string
}

const (
	yumHasUpdates = 100
	yumLocked     = 200
)

func (m yum) command(args ...string) runner.Command {
	// By default yum waits for the lock without limit, and could then act long after the
	// caller was told of a timeout.
	options := []string{"--assumeyes", "--setopt=color=never", "--setopt=exit_on_lock=True"}
	if m.root != "" {
		options = append(options, "--installroot="+m.root,
			"--setopt=reposdir="+filepath.Join(m.root, "etc/yum.repos.d"))
	}
	return tool(m.program, options, args)
}

func (m yum) offered(ctx context.Context, pattern string) ([]repoPackage, error) {
	name, _ := withoutArch(pattern)
	r, err := queryWithRetry(ctx, m, m.command("--quiet", "list", "--showduplicates",
		name), func(r runner.Completed) bool {
		return r.ExitCode == 0 || strings.Contains(strings.ToLower(string(r.Stderr)), "no matching packages")
	})
	text := string(r.Stdout)
	// What is installed comes first, under a heading of its own.
	for _, heading := range []string{"Available Packages\n", "Available packages\n"} {
		if _, available, found := strings.Cut(text, heading); found {
			return parseYumTable(available), err
		}
	}
	return nil, err
}

func (m yum) outdated(ctx context.Context) ([]repoPackage, error) {
	r, err := queryWithRetry(ctx, m, m.command("--quiet", "check-update"), func(r runner.Completed) bool {
		return r.ExitCode == 0 || r.ExitCode == yumHasUpdates
	})
	updates, _, _ := strings.Cut(string(r.Stdout), "Obsoleting ")
	return parseYumTable(updates), err
}

// parseYumTable reads rows of NAME.ARCH, VERSION and REPO, among other lines. A
// row with a long name goes on in the next line, which is indented.
func parseYumTable(text string) []repoPackage {
	var offers []repoPackage
	for line := range strings.Lines(strings.ReplaceAll(text, "\n ", " ")) {
		f := strings.Fields(line)
		if len(f) != 3 || !strings.Contains(f[1], "-") {
			continue
		}
		if dot := strings.LastIndexByte(f[0], '.'); dot > 0 {
			offers = append(offers, repoPackage{f[0][:dot], strings.TrimPrefix(f[1], "0:"), f[2], f[0][dot+1:]})
		}
	}
	return offers
}

func (m yum) change(op operation, in input, to *repoPackage) runner.Command {
	name, arch := withoutArch(in.Package)
	if to != nil {
		name += "-" + to.Version
	}
	switch op {
	case opUninstall, opPurge:
		// By default dnf also removes the packages that only this one needed.
		return m.command("--setopt=clean_requirements_on_remove=False", "remove", name+dotArch(arch))
	case opUpdate:
		op = "upgrade"
	}
	return m.command(string(op), name+dotArch(arch))
}

func (m yum) refresh() runner.Command { return m.command("--setopt=*.metadata_expire=0", "makecache") }

func (yum) classify(r runner.Completed) commandOutcome {
	if r.ExitCode == yumLocked {
		return locked
	}
	return classifyByMessage(r, "already locked by", "holding the yum lock", "transaction lock")
}
