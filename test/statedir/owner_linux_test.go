//go:build integration

package statedir_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

const serviceUser = 54321

func TestRootLeavesOnlyFilesThatTheServiceOwns(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
	home, private := t.TempDir(), t.TempDir()
	state, nodeState := filepath.Join(home, "state"), filepath.Join(home, "node")
	f.Append(f.BrokerConfig(), "statedir = "+state)
	f.Append(f.NodeFile(node, "server.cfg"), "statedir = "+nodeState)
	mcod := filepath.Join(f.Dir, "mcod") // The service's user may be unable to reach the build.
	for _, command := range [][]string{
		{"cp", filepath.Join(f.Bin, "mcod"), mcod},
		{"mkdir", state, nodeState},
		{"chown", "-R", "54321:54321", f.Dir, state, nodeState},
		{"chmod", "755", filepath.Dir(home), home},
		{"chmod", "700", private},
	} {
		fleettest.Start(t, exec.Command(command[0], command[1:]...)).Wait().Expect(0)
	}
	startService := func(args ...string) *fleettest.Process {
		cmd := f.Command("mcod", args...)
		cmd.Path = mcod
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: serviceUser, Gid: serviceUser}}
		return fleettest.Start(t, cmd)
	}
	startBroker := func() *fleettest.Process {
		broker := startService("broker", "--config", f.BrokerConfig())
		broker.AwaitOutput("the broker is listening")
		return broker
	}
	asRoot := func(file string, args ...string) fleettest.Result {
		t.Helper()
		result := f.Run("mcod", append(args, "--config", file)...)
		fleettest.Check(t, filepath.Walk(home, func(path string, info fs.FileInfo, err error) error {
			if err == nil && path != home && info.Sys().(*syscall.Stat_t).Uid != serviceUser {
				t.Fatalf("after mcod %v, root owns %s", args, path)
			}
			return err
		}))
		return result
	}
	examine := func() {
		asRoot(f.BrokerConfig(), "broker", "--check").Expect(0)
		asRoot(f.BrokerConfig(), "broker", "doctor")
		asRoot(f.NodeFile(node, "server.cfg"), "--check").Expect(0)
		asRoot(f.NodeFile(node, "server.cfg"), "doctor")
	}

	examine()
	broker := startBroker()
	daemon := startService("--config", f.NodeFile(node, "server.cfg"))
	f.AwaitOnline(node)
	f.MCO("shell", "run", "true", "-I", node).Expect(0)
	job := f.NewestJob()
	daemon.Stop()
	examine()
	backup := filepath.Join(private, "backup")
	asRoot(f.BrokerConfig(), "broker", "backup", backup).Expect(0)
	broker.Kill()
	asRoot(f.BrokerConfig(), "broker", "backup", backup).Expect(0)
	asRoot(f.BrokerConfig(), "broker", "restore", backup, "--force").Expect(0)
	broker = startBroker()
	f.MCO("jobs", "show", job).Expect(0)
	broker.Stop()

	// A new host has no state directory yet.
	fleettest.Check(t, os.RemoveAll(state))
	asRoot(f.BrokerConfig(), "broker", "restore", backup).Expect(0)
	asRoot(f.BrokerConfig(), "broker").Expect(1, "run the broker as that user")
	startBroker()
	f.MCO("jobs", "show", job).Expect(0)
}
