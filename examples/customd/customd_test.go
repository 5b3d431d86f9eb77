//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// TestMain lets the test binary be the daemon.
func TestMain(m *testing.M) {
	if os.Getenv("BE_CUSTOMD") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestTheAgentAnswers(t *testing.T) {
	const node = "node1.lab"
	f := fleettest.New(t, "--nodes", "1", "--agents", "motd")
	file := filepath.Join(t.TempDir(), "motd")
	f.Append(f.NodeFile(node, "server.cfg"), "plugin.motd.file = "+file)
	f.StartBroker()
	daemon := exec.Command(os.Args[0], "--config", f.NodeFile(node, "server.cfg"))
	daemon.Env = append(os.Environ(), "BE_CUSTOMD=1")
	fleettest.Start(t, daemon)
	f.AwaitOnline(node)

	f.MCO("rpc", "motd", "set", "text=hello", "--all", "noop=true", "--json").Expect(0, `"changed":true`)
	f.MCO("find", "-S", "motd().text=hello").Expect(1)
	f.MCO("rpc", "motd", "set", "text=hello", "--all", "--json").Expect(0, `"changed":true`)
	f.MCO("rpc", "motd", "set", "text=hello", "--all", "--json").Expect(0, `"changed":false`)
	f.MCO("rpc", "motd", "get").Expect(0, "Message: hello")
	f.MCO("find", "-S", "motd().text=hello").Expect(0, node)
	if content, err := os.ReadFile(file); string(content) != "hello\n" {
		t.Errorf("the file holds %q: %v", content, err)
	}
}
