//go:build dist

package dist

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

func deb(t *testing.T, name string) string {
	t.Helper()
	return built(t, "muster-"+name+"_*_"+runtime.GOARCH+".deb")
}

// unpacked returns a directory with the files of all the debs.
func unpacked(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for _, name := range []string{"client", "daemon", "mcollectived"} {
		run(t, root, "dpkg-deb", "--extract", deb(t, name), ".").Expect(0)
	}
	return root
}

func TestDebsRunTheMainJob(t *testing.T) {
	root := unpacked(t)
	mainJob(t, filepath.Join(root, "usr/bin"))
	run(t, root, "usr/sbin/mcollectived", "--version").Expect(0, version.Release)
	for page, text := range map[string]string{"mco": "mco-cert(1)", "mco-rpc": "--batch", "mcod": "--check", "mcod-broker": "Runs a broker"} {
		run(t, root, "man", "-M", "usr/share/man", page).Expect(0, text)
	}
	run(t, root, "bash", "-c", "for f in usr/share/bash-completion/completions/*; do . $f; done; complete -p mco mcod").Expect(0)
	run(t, root, "sh", "-c", "usr/bin/mco playbook schema | cmp - usr/share/muster/schemas/playbook.schema.json").Expect(0)
	rubyLibraryFinds(t, filepath.Join(root, "usr"), "bin/mco")
}

func TestUnitsAreValid(t *testing.T) {
	root := unpacked(t)
	// The units depend on systemd's own, and name the shell.
	run(t, root, "sh", "-c", "cp -a /lib/systemd/system/. usr/lib/systemd/system && install -D /bin/sh bin/sh").Expect(0)
	for _, unit := range []string{"mcod.service", "muster-broker.service"} {
		// An unknown or malformed setting is only a warning.
		if result := run(t, root, "systemd-analyze", "verify", "--man=no", "--root", root, unit).Expect(0); strings.Contains(result.Stderr, unit) {
			t.Error(result)
		}
	}
	// systemd-analyze rates a unit's exposure from 0 to 100.
	run(t, root, "systemd-analyze", "security", "--offline=yes", "--threshold=20", "--root", root, "muster-broker.service").Expect(0)
}

func TestLogrotateRotatesTheAuditLog(t *testing.T) {
	root := unpacked(t)
	rules, log := filepath.Join(root, "etc/logrotate.d/muster"), filepath.Join(root, "var/lib/muster/audit.log")
	write(t, rules, strings.ReplaceAll(read(rules), "/var/lib", root+"/var/lib"))
	write(t, log, "{}\n")
	if result := run(t, root, "logrotate", "--force", "--state", "state", rules).Expect(0); result.Stderr != "" || read(log+".1") != "{}\n" {
		t.Error(result)
	}
}

func TestUpgradeAndRemovalKeepConfigurationAndState(t *testing.T) {
	work := t.TempDir()
	root := filepath.Join(work, "root")
	for _, name := range []string{"var/lib/dpkg/status", "var/lib/dpkg/updates/.keep", "etc/passwd", "etc/group"} {
		write(t, filepath.Join(root, name), "")
	}
	dpkg := func(args ...string) fleettest.Result {
		t.Helper()
		return run(t, work, append([]string{"dpkg", "--root", root, "--log", "dpkg.log", "--force-script-chrootless", "--force-depends"}, args...)...).Expect(0)
	}
	dpkg("--install", deb(t, "client"), deb(t, "daemon"))
	mcod := filepath.Join(root, "usr/bin/mcod")
	run(t, root, mcod, "init", "--dir", "etc/muster", "--host", "127.0.0.1", "--operator", "alice").Expect(0)
	write(t, filepath.Join(root, "var/lib/muster/audit.log"), "{}\n")
	write(t, filepath.Join(root, "var/lib/muster-broker/broker/names.json"), "{}\n")
	write(t, filepath.Join(root, "etc/logrotate.d/muster"), "# The site's own.\n")
	kept := func(paths string) string {
		return run(t, root, "sh", "-c", "find "+paths+" -type f -exec sha256sum {} + | sort").Expect(0, "caller-ca.key").Stdout
	}
	const ours, all = "etc/muster etc/passwd var/lib/muster*", "etc/muster etc/passwd var/lib/muster* etc/logrotate.d"
	before, beforeAll := kept(ours), kept(all)

	run(t, work, "dpkg-deb", "--raw-extract", deb(t, "daemon"), "next").Expect(0)
	control := filepath.Join(work, "next/DEBIAN/control")
	write(t, control, strings.Replace(read(control), "Version: ", "Version: 1:", 1))
	run(t, work, "dpkg-deb", "-Znone", "--build", "next").Expect(0)
	dpkg("--install", "next.deb")
	dpkg("--status", "muster-daemon").Expect(0, "Version: 1:", "install ok installed")
	if after := kept(all); after != beforeAll {
		t.Errorf("the upgrade changed\n%s\nto\n%s", beforeAll, after)
	}
	if users := read(filepath.Join(root, "etc/passwd")); !strings.HasPrefix(users, "muster:") || !strings.HasSuffix(users, "nologin\n") {
		t.Errorf("the users are %q", users)
	}
	run(t, root, mcod, "broker", "--check", "--config", "etc/muster/broker.cfg").Expect(0)

	dpkg("--purge", "muster-daemon", "muster-client")
	if _, err := os.Stat(mcod); err == nil || kept(ours) != before {
		t.Errorf("the purge left mcod, or changed\n%s\nto\n%s", before, kept(ours))
	}
}

func TestRPMsHoldTheSameProduct(t *testing.T) {
	dir := t.TempDir()
	rpm := func(name string) string {
		return built(t, "muster-"+name+"-*."+map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]+".rpm")
	}
	query := func(args ...string) fleettest.Result {
		t.Helper()
		return run(t, dir, append([]string{"rpm", "--dbpath", dir, "--query", "--package", rpm("daemon")}, args...)...).Expect(0)
	}
	query("--list").Expect(0, "/usr/lib/systemd/system/muster-broker.service", "/usr/share/man/man1/mcod.1.gz")
	query("--queryformat", "[%{FILEFLAGS:fflags} %{FILENAMES}\n]").Expect(0, "cn /etc/logrotate.d/muster")
	query("--scripts").Expect(0, "useradd", "try-restart")
	for _, name := range []string{"client", "daemon"} {
		run(t, dir, "sh", "-c", `rpm2archive - <"$0" | tar xz`, rpm(name)).Expect(0)
	}
	mainJob(t, filepath.Join(dir, "usr/bin"))
}
