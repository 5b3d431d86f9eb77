//go:build linux && !race

package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/testkit/fleettest"
)

// capped runs mco or mcod with at most 1 GiB of memory.
func capped(t *testing.T, f *fleettest.Fleet, program string, args ...string) *fleettest.Process {
	cmd := f.Command(program, args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -d 1048576 && exec "$@"`, "sh"}, cmd.Args...)
	return fleettest.Start(t, cmd)
}

// fill writes head, then as many numbered lines as fit in a file's limit.
func fill(t *testing.T, path, head, line string) {
	text := []byte(head)
	for n := 0; len(text)+len(line)+16 < textfile.MaxSize; n++ {
		text = fmt.Appendf(text, line, n)
	}
	fleettest.Check(t, os.WriteFile(path, text, 0o600))
}

// huge makes a file of 8 GiB that takes no room.
func huge(t *testing.T, path string) {
	fleettest.Check(t, os.WriteFile(path, nil, 0o600))
	fleettest.Check(t, os.Truncate(path, 8<<30))
}

// aliases returns a short YAML map that stands for ten billion values.
func aliases() string {
	text := "a0: &a0 [x]\n"
	for n := 1; n <= 10; n++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", n, strings.Repeat(fmt.Sprintf("*a%d,", n-1), 10))
	}
	return text
}

// The race detector's own memory exceeds the cap, so this test is not built with it.
func TestLimitsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "3")
	padding := strings.Repeat("x", 200)
	fill(t, f.NodeFile(node1, "facts.yaml"), "role: big\n", "fact%d: "+padding+"\n")
	fill(t, f.NodeFile(node1, "policies", "rpcutil.policy"), "policy default allow\n",
		"deny\tcert=user%d\t*\trole=big\t*\n")
	huge(t, f.NodeFile(node2, "facts.yaml"))
	huge(t, f.NodeFile(node2, "policies", "rpcutil.policy"))
	fleettest.Check(t, os.WriteFile(f.NodeFile(node3, "facts.yaml"), []byte(aliases()), 0o600))
	f.StartBroker()
	for _, name := range f.Names {
		f.Nodes[name] = capped(t, f, "mcod", "--config", f.NodeFile(name, "server.cfg"))
	}
	f.AwaitOnline(f.Names...)
	mco := func(args ...string) fleettest.Result { return capped(t, f, "mco", args...).Wait() }

	mco("rpc", "rpcutil", "inventory", "-F", "role=big", "--json", "--timeout", "90").Expect(0, "fact70000")
	f.Nodes[node1].AwaitOutput("past the roster's limit") // As JSON they are a little larger.
	f.Nodes[node2].AwaitOutput("16 MiB")
	mco("rpc", "rpcutil", "ping", "-I", node2).Expect(2, "denied", "16 MiB")
	f.Nodes[node3].AwaitOutput("alias")

	mco("find", "-S", strings.Repeat("nope or ", 8000)+"role=big").Expect(0, node1)
	mco("find", "-S", strings.Repeat("nope or ", 16000)+"role=big").Expect(1, "64 KiB")
	mco("find", "-S", strings.Repeat("(", 63)+"role=big"+strings.Repeat(")", 63)).Expect(0, node1)
	mco("find", "-S", strings.Repeat("(", 30000)+"role=big"+strings.Repeat(")", 30000)).Expect(1, "64 levels")

	playbook := filepath.Join(f.Dir, "playbook.yaml")
	fill(t, playbook,
		"version: 1\nnodes: {big: {facts: role=big}}\nsteps:\n  - {name: look, action: rpcutil.ping, nodes: big}\n",
		"# %d "+padding+"\n")
	mco("playbook", "check", playbook).Expect(0)
	fleettest.Check(t, os.WriteFile(playbook, []byte(aliases()), 0o600))
	mco("playbook", "check", playbook).Expect(1, "alias")
	huge(t, playbook)
	mco("playbook", "check", playbook).Expect(1, "16 MiB")
	mco("ping", "--config", playbook).Expect(1, "16 MiB")
}
