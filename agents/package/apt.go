package packages

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/runner"
)

// apt manages Debian packages. With a root, its settings are in the file config.
type apt struct{ root, config string }

// writeRootConfig writes the settings that keep apt inside the root. Command-line
// options would not work, because apt reads the host's hooks before it applies them.
func (m apt) writeRootConfig() error {
	if m.root == "" {
		return nil
	}
	if strings.ContainsAny(m.root, "\"\n") {
		return fmt.Errorf("apt cannot use the root %q, which has a quote or a line break", m.root)
	}
	if err := os.MkdirAll(filepath.Dir(m.config), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(m.config, fmt.Appendf(nil, `Dir "%[1]s/";
Dir::State::status "%[1]s/var/lib/dpkg/status";
DPkg::Options { "--root=%[1]s"; "--log=%[1]s/var/log/dpkg.log"; "--force-not-root"; };
`, m.root), 0o600)
}

func (m apt) command(program string, args ...[]string) runner.Command {
	c := tool(program, args...)
	c.Env = append(c.Env, "DEBIAN_FRONTEND=noninteractive", "APT_LISTCHANGES_FRONTEND=none",
		"APT_LISTBUGS_FRONTEND=none", "UCF_FORCE_CONFFOLD=1",
		// Otherwise needrestart restarts services unasked, this daemon among them.
		"NEEDRESTART_MODE=l")
	if m.root != "" {
		c.Env = append(c.Env, "APT_CONFIG="+m.config)
	}
	return c
}

func (m apt) installed(ctx context.Context) ([]pkg, error) {
	out, err := runner.Output(ctx, m.command("dpkg-query", []string{
		"--admindir=" + filepath.Join("/", m.root, "var/lib/dpkg"), "--show",
		`--showformat=${Status} ${Package} ${Version} ${Architecture}\n`}))
	var all []pkg
	for line := range strings.Lines(string(out)) {
		f := strings.Fields(line)
		if len(f) != 6 || f[2] == "not-installed" {
			continue
		}
		p := pkg{name: f[3], version: f[4], arch: f[5], installState: halfInstalled}
		switch f[2] {
		case "installed", "triggers-awaited", "triggers-pending":
			p.installState = fullyInstalled
		case "config-files":
			p.installState = configFilesOnly
		}
		all = append(all, p)
	}
	return all, err
}

func (m apt) offered(ctx context.Context, pattern string) ([]repoPackage, error) {
	names := []string{pattern}
	if hasWildcard(pattern) {
		out, err := runner.Output(ctx, m.command("apt-cache", []string{"pkgnames"}))
		if err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool {
			return !matches(pattern, name)
		})
		slices.Sort(names)
	}
	var offers []repoPackage
	for some := range slices.Chunk(names, 4000) { // Within the limit on arguments.
		out, err := runner.Output(ctx, m.command("apt-cache", []string{"madison", "--"}, some))
		if err != nil {
			return nil, err
		}
		// nginx | 1.22.1-9 | http://deb.example/debian bookworm/main amd64 Packages
		for line := range strings.Lines(string(out)) {
			f := strings.Fields(line)
			if len(f) < 6 || f[len(f)-1] != "Packages" {
				continue
			}
			name, _, _ := strings.Cut(f[0], ":")
			_, arch, _ := strings.Cut(pattern, ":")
			offers = append(offers, repoPackage{name, f[2], f[min(5, len(f)-2)], arch})
		}
	}
	return offers, nil
}

func (m apt) outdated(ctx context.Context) ([]repoPackage, error) {
	out, err := runner.Output(ctx, m.command("apt-get", []string{
		"--simulate", "--option=APT::Get::Always-Include-Phased-Updates=true", "dist-upgrade",
	}))
	var offers []repoPackage
	// Inst nginx [1.22.1-8] (1.22.1-9 Debian:12/stable, Debian-Security:12/stable [amd64])
	// A package that would be new has no version in brackets after its name.
	for line := range strings.Lines(string(out)) {
		head, rest, _ := strings.Cut(line, "] (")
		f := strings.Fields(head)
		end := strings.Index(rest, "])")
		if len(f) != 3 || f[0] != "Inst" || end < 0 {
			continue
		}
		version, rest, _ := strings.Cut(rest[:end], " ")
		repo, arch, _ := strings.Cut(rest, "[")
		name, _, _ := strings.Cut(f[1], ":")
		offers = append(offers, repoPackage{name, version, strings.TrimSpace(repo), arch})
	}
	return offers, err
}

func (m apt) change(op operation, in input, to *repoPackage) runner.Command {
	asked := in.Package
	args := map[operation][]string{
		opInstall: {"install"}, opUpdate: {"install", "--only-upgrade"}, opUninstall: {"remove"}, opPurge: {"purge"},
	}[op]
	if !in.AllowRemove && (op == opInstall || op == opUpdate) {
		args = append(args, "--no-remove")
	}
	if to != nil {
		args, asked = append(args, "--allow-downgrades"), asked+"="+to.Version
	}
	return m.command("apt-get", []string{"--quiet", "--yes", "--option=Dpkg::Use-Pty=false",
		// A configuration file that was edited stays as it is.
		"--option=DPkg::Options::=--force-confdef",
		"--option=DPkg::Options::=--force-confold"}, args, []string{"--", asked})
}

// refresh makes a repository that cannot be reached an error, not a warning.
func (m apt) refresh() runner.Command {
	return m.command("apt-get", []string{"--quiet", "--option=APT::Update::Error-Mode=any", "update"})
}

func (apt) classify(r runner.Completed) commandOutcome {
	return classifyByMessage(r, "Could not get lock", "locked by another process")
}
