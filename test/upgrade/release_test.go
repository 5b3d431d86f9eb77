//go:build upgrade && linux

// Package upgrade_test checks that what the last release stored opens in this
// version, and that a fleet keeps answering while it is upgraded. It builds the last
// release from the repository's history. `make test-upgrade` runs it, as root.
package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/agenttest"
	"example.org/muster/internal/testkit/fleettest"
)

// lastRelease is the commit of the release that the tests upgrade from.
const lastRelease = "ce1ff48a0249a2b6df54c13b55c8318f129793ab"

// TestMain builds the last release while the module proxy can still be reached.
// The tests then run in a network namespace, because they change firewall rules.
func TestMain(m *testing.M) {
	if _, err := buildLastRelease(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(agenttest.RunInNetworkNamespace(m))
}

// buildLastRelease returns the directory of the last release's mco and mcod. It
// builds them with that release's own Makefile, unless an earlier run has done so.
func buildLastRelease() (string, error) {
	root, err := filepath.Abs(filepath.Join("..", ".."))
	if err != nil {
		return "", err
	}
	releases := filepath.Join(root, "bin", "releases")
	bin := filepath.Join(releases, lastRelease)
	if _, err := os.Stat(bin); err == nil {
		return bin, nil
	}
	if err := run(root, "git", "cat-file", "-e", lastRelease+"^{commit}"); err != nil {
		return "", fmt.Errorf("the upgrade test needs a git clone whose history has the last release; "+
			"in a shallow clone, run `git fetch --unshallow`: %w", err)
	}
	if err := os.MkdirAll(releases, 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(releases, "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "release.tar")
	for _, command := range [][]string{
		{"git", "archive", "--output", archive, lastRelease},
		{"tar", "-xf", archive, "-C", source},
		{"make", "-C", source, "build", "COMMIT=" + lastRelease},
	} {
		if err := run(root, command...); err != nil {
			return "", fmt.Errorf("building the last release: %w", err)
		}
	}
	return bin, os.Rename(filepath.Join(source, "bin"), bin)
}

func run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%v: %w\n%s", command, err, out)
	}
	return nil
}

// lastReleaseBin returns the directory of the programs that TestMain built.
func lastReleaseBin(t *testing.T) string {
	t.Helper()
	bin, err := buildLastRelease()
	fleettest.Check(t, err)
	return bin
}
