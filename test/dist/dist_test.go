//go:build dist

// Package dist tests what `make dist` has built. No test installs anything on
// the machine itself.
package dist

import (
	"debug/elf"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run runs a program in dir to its end.
func run(t *testing.T, dir string, args ...string) fleettest.Result {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	return fleettest.Start(t, cmd).Wait()
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func read(path string) string { return string(must(os.ReadFile(path))) }

// built returns the one file in dist that matches pattern.
func built(t *testing.T, pattern string) string {
	t.Helper()
	found := must(filepath.Glob(filepath.Join(fleettest.Root(t), "dist", pattern)))
	if len(found) != 1 {
		t.Fatalf("dist/%s matches %v; run make dist", pattern, found)
	}
	return found[0]
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// mainJob sets up a broker, joins a node and runs an action, with the programs in
// bin alone and outside the checkout.
func mainJob(t *testing.T, bin string) {
	t.Helper()
	dir, mco, mcod := t.TempDir(), filepath.Join(bin, "mco"), filepath.Join(bin, "mcod")
	commit := run(t, fleettest.Root(t), "git", "rev-parse", "--short=12", "HEAD").Expect(0).Stdout
	run(t, dir, mco, "version").Expect(0, version.Release, "commit "+strings.TrimSpace(commit))
	run(t, dir, mcod, "lab", "--nodes", "3", "--", "mco", "ping").Expect(0, "node3.lab")

	start := func(args ...string) *fleettest.Process {
		cmd := exec.Command(mcod, args...)
		cmd.Dir = dir
		return fleettest.Start(t, cmd)
	}
	call := func(args ...string) fleettest.Result {
		return run(t, dir, append([]string{mco, "--config", "first/client.cfg"}, args...)...)
	}
	run(t, dir, mcod, "init", "--dir", "first", "--host", "127.0.0.1", "--port", freePort(), "--operator", "alice").Expect(0)
	start("broker", "--config", "first/broker.cfg").AwaitOutput("listening")
	token := strings.TrimSpace(call("token", "create").Expect(0).Stdout)
	run(t, dir, mcod, "join", token, "--dir", "web01", "--identity", "web01").Expect(0)
	start("--config", "web01/server.cfg")
	fleettest.Eventually(t, "the node has joined", func() bool { return call("find").Stdout == "web01\n" })
	call("rpc", "rpcutil", "get_fact", "fact=kernel").Expect(0, "Linux")
	call("doctor").Expect(0, "Problems: 0. Warnings: 0.")
	run(t, dir, mcod, "doctor", "--config", "web01/server.cfg").Expect(0, "Problems: 0. Warnings: 0.")
}

func TestChecksumsCoverEveryFile(t *testing.T) {
	dir := filepath.Dir(built(t, "SHA256SUMS"))
	result := run(t, dir, "sha256sum", "--check", "SHA256SUMS").Expect(0)
	if got, want := strings.Count(result.Stdout, ": OK\n"), len(must(os.ReadDir(dir)))-1; got != want {
		t.Errorf("%d of %d files have a checksum", got, want)
	}
}

func TestArchivesHoldTheirPlatformsPrograms(t *testing.T) {
	dir := t.TempDir()
	for _, platform := range []string{"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"} {
		name := "muster-" + version.Release + "-" + platform
		run(t, dir, "tar", "xf", built(t, name+".tar.gz")).Expect(0)
		system, arch, _ := strings.Cut(platform, "-")
		for _, program := range []string{name + "/mco", name + "/mcod"} {
			run(t, dir, "go", "version", "-m", program).Expect(0, "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
			if system == "linux" {
				file := must(elf.Open(filepath.Join(dir, program)))
				if file.Section(".interp") != nil {
					t.Errorf("%s is not static", program)
				}
				file.Close()
			}
		}
	}
	own := filepath.Join(dir, "muster-"+version.Release+"-linux-"+runtime.GOARCH)
	mainJob(t, own)
	rubyLibraryFinds(t, own, "mco")
}

// rubyLibraryFinds checks that the Ruby client library under prefix loads, and uses the mco that was
// installed with it.
func rubyLibraryFinds(t *testing.T, prefix, mco string) {
	t.Helper()
	const script = "puts MCollective::Muster::Bridge.program"
	run(t, prefix, "ruby", "-I", "share/muster/ruby", "-r", "mcollective", "-e", script).Expect(0, filepath.Join(prefix, mco))
}

func TestMakeInstallFromAClone(t *testing.T) {
	dir := t.TempDir()
	prefix := filepath.Join(dir, "my prefix")
	run(t, dir, "git", "clone", "--quiet", "file://"+fleettest.Root(t), "clone").Expect(0)
	// A build may take longer than the timeout of run.
	if out, err := exec.Command("make", "-C", filepath.Join(dir, "clone"), "install", "PREFIX="+prefix).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if err := os.RemoveAll(filepath.Join(dir, "clone")); err != nil {
		t.Fatal(err)
	}
	mainJob(t, filepath.Join(prefix, "bin"))
	rubyLibraryFinds(t, prefix, "bin/mco")
	run(t, prefix, "man", "-M", "share/man", "mco-rpc").Expect(0, "Run any action")
	unit := filepath.Join(prefix, "lib/systemd/system/mcod.service")
	if result := run(t, dir, "systemd-analyze", "verify", "--man=no", unit).Expect(0); strings.Contains(result.Stderr, "mcod") {
		t.Error(result)
	}
}
