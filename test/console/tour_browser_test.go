//go:build browser

package console

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// TestTourInBrowser opens each screen on an ordinary fleet. One of its screenshots is the README's picture.
func TestTourInBrowser(t *testing.T) {
	f := fleettest.New(t, "--nodes", "24", "--agents", "shell", "--user", "alice")
	deploy := filepath.Join(t.TempDir(), "deploy")
	f.Append(deploy, "#!/bin/sh", `echo "fetching build $1"`,
		"case $"+fleettest.NodeVariable+` in node9.*|node21.*) echo "no space left on device" >&2; exit 1;; esac`,
		`echo "build $1 is live"`)
	fleettest.Check(t, os.Chmod(deploy, 0o700))
	f.Env = append(f.Env, "PATH="+filepath.Dir(deploy)+":"+os.Getenv("PATH"))
	f.StartAll()
	f.MCO("rpc", "rpcutil", "inventory").Expect(0)
	f.MCO("shell", "run", "-F", "role=db", "--reason", "Check the disks before the release", "df -h /").Expect(0)
	f.Nodes["node17.lab"].Stop()
	f.MCO("shell", "run", "--all", "--batch", "6", "--max-failures", "3", "--reason", "Release 412", "deploy 412").Expect(2)

	tab := browsertest.Open(t, consoletest.Start(t, f), "/")
	for _, screen := range []struct{ name, path, text string }{
		{"overview", "/", "node17.lab"},
		{"nodes", "/nodes", "node24.lab"},
		{"job", "/jobs/" + f.NewestJob(), "no space left on device"},
		{"history", "/history", "Release 412"},
		{"approvals", "/approvals", "Approvals"},
	} {
		tab.Go(screen.path)
		tab.AwaitText("main", screen.text)
		tab.AwaitText("#status", "cert=alice")
		tab.Screenshots("tour-" + screen.name)
	}
}
